# `make install`, `make uninstall` and `make deb`; see docs/install.md.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
SYSCONFDIR ?= $(if $(filter /usr /usr/,$(PREFIX)),/etc,$(PREFIX)/etc)
PKGCONFIGDIR ?= $(LIBDIR)/pkgconfig
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/rpkv
COMPLETIONDIR ?= $(DATADIR)/bash-completion/completions
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d

INSTALL_SETTINGS = $(foreach name,DESTDIR PREFIX BINDIR LIBDIR INCLUDEDIR SYSCONFDIR PKGCONFIGDIR \
	MANDIR DOCDIR COMPLETIONDIR UNITDIR SYSUSERSDIR BUILD VERSION SONAME SHARED_FILE LIBS \
	PROGRAMS PUBLIC_HEADERS,$(name)='$(subst ','\'',$($(name)))')

# Under sudo, a new build in the user's checkout stays the user's, or their next make would fail.
AS_OWNER = $(if $(and $(SUDO_UID),$(filter 0,$(shell id -u)),$(filter $(CURDIR)/%,$(abspath $(BUILD))), \
	$(filter $(SUDO_UID),$(shell stat -c %u $(or $(wildcard $(BUILD)),.)))), \
	setpriv --reuid $(SUDO_UID) --regid $(SUDO_GID) --init-groups)

.PHONY: install uninstall deb

# Someone who may not install packages can still have all that the build needs.
install:
	@$(INSTALL_PACKAGES) build install || echo "Going on without those packages." >&2
	@$(AS_OWNER) $(MAKE) $(SUBMAKE_FLAGS) all
	@$(INSTALL_SETTINGS) tools/packaging/install.sh install

uninstall:
	@$(INSTALL_SETTINGS) tools/packaging/install.sh uninstall

deb:
	@$(INSTALL_PACKAGES) build install deb
	@$(WITH_BUILD) VERSION='$(VERSION)' tools/packaging/build-debs.sh
