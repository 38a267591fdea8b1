# shellcheck shell=bash disable=SC2154 # `address` and `auth` belong to server.sh
# Ballast that fills half of a 64M pool. Rewriting it at random keeps the cleaner copying.

ballast_records=2000
# shellcheck disable=SC2034 # crash.sh reads it
writer_options=(--deletes)

# ballast load|run WORKLOAD [OPTION OF KVBENCH]...
ballast() {
	kvbench "$1" --store "$address" "${auth[@]}" --workload "$2" -p dataintegrity=true \
		-p recordcount=$ballast_records -p fieldcount=1 -p fieldlength=16000 "${@:3}"
}

# churn UPDATES
churn() {
	ballast run a -threads 2 -p operationcount="$1" -p readproportion=0 -p updateproportion=1 \
		-p requestdistribution=uniform
}

verify_ballast() {
	ballast run c -p operationcount=$ballast_records -p requestdistribution=sequential \
		>ballast.report
	expect_report ballast.report "^\[VERIFY\], Return=OK, $ballast_records$"
}

# Each cut has writers of its own, so that the earlier ones' keys stay to be checked.
name_writers_of_cut() {
	# shellcheck disable=SC2034 # crash.sh reads it
	writer_names=("$1-north" "$1-east" "$1-south")
}
