<?php
// php_session.php PORT: one visit, with PHP's sessions in the store, and locked. It prints the count.
ini_set("session.save_handler", "redis");
ini_set("session.save_path", "tcp://127.0.0.1:$argv[1]");
ini_set("redis.session.locking_enabled", "1");
session_id("visitor");
session_start();
$visits = $_SESSION["visits"] = ($_SESSION["visits"] ?? 0) + 1;
session_write_close();
echo $visits, "\n";
