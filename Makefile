# The C library and the tools. `make` builds them into a tree under target/, and `make install` copies it.
#
#   PREFIX    where to install
#   DESTDIR   a directory to stage the installation in
#   TARGET    a Rust target to build for; CC, CXX, AR and OBJCOPY then default to Debian's cross tools
#   PROFILE   a cargo profile
PREFIX ?= /usr/local
PROFILE ?= release
TARGET ?= $(CARGO_BUILD_TARGET)
CARGO ?= cargo
RUSTC ?= rustc
CARGO_TARGET_DIR ?= target
CFLAGS ?= -O2

cross := $(if $(TARGET),$(subst armv7-,arm-,$(subst -unknown-,-,$(TARGET)))-)
ifeq ($(origin CC),default)
CC := $(if $(cross),$(cross)gcc,cc)
endif
ifeq ($(origin CXX),default)
CXX := $(if $(cross),$(cross)g++,c++)
endif
ifeq ($(origin AR),default)
AR := $(cross)ar
endif
OBJCOPY ?= $(cross)objcopy

version := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
soname := libshmem.so.$(firstword $(subst ., ,$(version)))
built := $(CARGO_TARGET_DIR)/$(if $(TARGET),$(TARGET)/)$(patsubst dev,debug,$(PROFILE))
tree := $(built)/prefix
packages := oxshmem-capi oxshmem-tools oxshmem-bench
programs := oshinfo oshrun oshbench
crates := atomic bench capi memheap pmi scoll shmem spml tools

.DELETE_ON_ERROR:
.PHONY: all install
all: $(tree)/lib/libshmem.so $(tree)/lib/pkgconfig/oxshmem.pc $(tree)/bin/oshcc

# Cargo runs only when a source has changed, so `sudo make install` does not need it. Rust's objects carry
# bitcode that an older LLVM plugin in binutils cannot read.
$(tree)/lib/libshmem.a: Makefile Cargo.toml Cargo.lock $(shell find $(crates) -name tests -prune -o -type f -print)
	mkdir -p $(tree)/bin $(tree)/lib
	$(CARGO) build --profile $(PROFILE) --target-dir $(CARGO_TARGET_DIR) $(addprefix --target ,$(TARGET)) \
	    $(addprefix -p ,$(packages)) --lib $(addprefix --bin ,$(programs)) \
	    --message-format json-render-diagnostics >$(built)/cargo.json
	cp -R "$$(sed -n 's/.*oxshmem-capi.*"out_dir":"\([^"]*\)".*/\1/p' $(built)/cargo.json)/include" $(tree)
	install $(addprefix $(built)/,$(programs)) $(tree)/bin
	$(CC) $(CFLAGS) -fPIC -I$(tree)/include -c capi/src/signatures.c -o $(built)/signatures.o
	$(OBJCOPY) --remove-section .llvmbc --remove-section .llvmcmd $(built)/liboxshmem_capi.a $@
	$(AR) rs $@ $(built)/signatures.o

# The library leaves threads and fork handlers behind, so it must never be unloaded.
$(tree)/lib/libshmem.so: $(tree)/lib/libshmem.a
	$(CC) $(LDFLAGS) -shared -o $(@D)/$(soname) -Wl,--whole-archive $< -Wl,--no-whole-archive \
	    -Wl,-soname,$(soname),--version-script=capi/libshmem.map,--gc-sections,-z,nodelete,-z,defs,-z,relro,-z,now \
	    -Wl,--as-needed -pthread -ldl -lm
	ln -sf $(soname) $@

$(tree)/lib/pkgconfig/oxshmem.pc: capi/oxshmem.pc.in Cargo.toml
	mkdir -p $(@D)
	sed 's/@VERSION@/$(version)/' $< >$@

# The wrappers run where the compiler does, so they are built for this machine.
$(tree)/bin/oshcc: tools/src/bin/oshcc.rs Makefile
	mkdir -p $(@D)
	OSHCC_DEFAULT_CC='$(CC)' OSHCC_DEFAULT_CXX='$(CXX)' $(RUSTC) --edition 2024 -C strip=symbols $< -o $@
	ln -sf oshcc $(@D)/oshc++

# A leading ~ is the home directory, as in a shell. The shell gets the rest as it is.
install: export destination := $(DESTDIR)$(if $(filter ~ ~/%,$(firstword $(PREFIX))),$(HOME)$(PREFIX:~%=%),$(PREFIX))
install: all
	umask 022 && mkdir -p "$$destination" && cp -RP --remove-destination $(tree)/. "$$destination"
