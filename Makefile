PREFIX ?= /usr/local
export PREFIX DESTDIR

FLOWS := template site witness qfence k3s k3s-libvirt vms
VERBS := records plan apply status sync prune output destroy replace restart upgrade role
SIM := $(or $(CARGO_TARGET_DIR),target)/debug/pve-sim

.PHONY: all build demo shell test test-faults test-histories test-upgrade test-guests test-k3s test-live bench lint install uninstall dist

all:
	packaging/build

build:
	cargo build --workspace

demo: build
	$(SIM) -- tests/demo/run

# Without ~/.bashrc, which may point PROXMOX_VE_* at a real cluster.
shell: build
	@echo 'This shell has pvepipe and a simulated cluster, which downloads nothing and is gone when you exit.'
	@PATH="$$PWD/scripts:$$(cd "$(dir $(SIM))" && pwd):$$PATH" pve-sim -- env PS1='(pve-sim) \W\$$ ' bash --norc || true

# A test spends much of its time waiting, so one for each core would leave the cores idle.
test: export RUST_TEST_THREADS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 4)
test: build
	cargo test --workspace

test-faults:
	cargo build --release --workspace
	cargo test --release --workspace --test online -- --ignored --nocapture --test-threads 1 faults:: signals:: two_rolls:: endpoints:: k3s::

test-histories:
	cargo build --release --workspace
	cargo test --release --workspace --test online -- --ignored --nocapture history::

test-upgrade:
	tests/upgrade/run

test-guests:
	tests/guests/run

test-k3s: build
	tests/k3s/run

test-live: build
	tests/live/run

bench:
	tests/bench/run $(if $(PROVIDER),--provider "$(PROVIDER)") $(ARGS)

lint:
	cargo fmt --check
	cargo clippy --all-targets -- -D warnings
	.ci/shell-scripts | xargs shellcheck -x

install uninstall dist:
	packaging/$@

# make FLOW-VERB [VAR_FILE=FILE] [ARGS=OPTIONS], as in: make k3s-plan VAR_FILE=examples/k3s/lab.tfvars
define flow_target
.PHONY: $(1)-$(2)
$(1)-$(2): build
	@scripts/pvepipe $(1) $(2) $$(if $$(VAR_FILE),-var-file "$$(VAR_FILE)") $$(ARGS)
endef
$(foreach flow,$(FLOWS),$(foreach verb,$(VERBS),$(eval $(call flow_target,$(flow),$(verb)))))
