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

.PHONY: install uninstall deb

# Someone who may not install packages can still have all that the build needs.
install:
	@$(INSTALL_PACKAGES) build install || echo "Going on without those packages." >&2
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@$(INSTALL_SETTINGS) tools/packaging/install.sh install

uninstall:
	@$(INSTALL_SETTINGS) tools/packaging/install.sh uninstall

deb:
	@$(INSTALL_PACKAGES) build install deb
	@$(WITH_BUILD) VERSION='$(VERSION)' tools/packaging/build-debs.sh
