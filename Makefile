# make          build/etude and build/libetude.so
# make demo     train on Fashion-MNIST
# make install  into PREFIX (default /usr/local), under DESTDIR if set; `make uninstall` takes it out again
# make wheel    a self-contained Python wheel in build/dist (needs conda, mamba or micromamba)
# make test     every test; `make test-sanitized` runs them again under the address and undefined-behaviour sanitizers
#               `make test-pretrained` downloads real models and compares them with transformers and timm
# make lint     every linter; `make format` mends the layout
# make fuzz     a short run of each libFuzzer target (FUZZ_SECONDS=60 TARGETS="csv json" for a longer one)
# make bench    measure against the peers and rewrite docs/performance.md (some parts: PARTS="steps kills")
# On Debian and Ubuntu, each but `make`, `make install` and `make wheel` first installs what it lacks.

BUILD_DIR ?= build
CMAKE_FLAGS ?=
DEMO_DATA ?= /usr/share/datasets/fashion-mnist
FUZZ_SECONDS ?= 0
JOBS ?= $(shell nproc)
PREFIX ?= /usr/local

MAKEFLAGS += --no-print-directory
export CMAKE_GENERATOR ?= $(if $(shell command -v ninja),Ninja,Unix Makefiles)
VENV = $(BUILD_DIR)/venv
SANITIZED = -DETUDE_TESTS=ON -DETUDE_SANITIZE=ON -DETUDE_HOST_ONLY=ON
FUZZED = $(SANITIZED) -DETUDE_TESTS=OFF -DETUDE_FUZZ=ON -DCMAKE_C_COMPILER=clang \
	-DETUDE_FUZZ_BRIEFLY=$(if $(filter 0,$(FUZZ_SECONDS)),ON,OFF)
C_FILES = $(shell find include src tests bench examples -name '*.[ch]')
BENCH_PROGRAMS = etude libetude altered floor open_table tokenize
PRETRAINED_PARTS = tokenizers pretrained_results t5_results
INSTALL_PREFIX = $(patsubst ~/%,$(HOME)/%,$(PREFIX))
# Tests run side by side, so threads that wait must not spin.
PYTEST = OMP_WAIT_POLICY=passive ETUDE_LIBRARY=$(BUILD_DIR)/libetude.so $(VENV)/bin/pytest -q -n $(JOBS)

# $(call build,FOLDER,CMAKE OPTIONS,TARGETS)
define build
	@command -v cmake >/dev/null || { echo "Missing: cmake. Run scripts/install_packages build" >&2; exit 1; }
	@cmake -S . -B $(1) --log-level=WARNING $(2) $(CMAKE_FLAGS)
	@cmake --build $(1) --parallel $(JOBS) --target $(3)
endef

.PHONY: all install uninstall wheel demo test test-programs test-sanitized test-pretrained lint format fuzz bench clean
.NOTPARALLEL:

all:
	$(call build,$(BUILD_DIR),-DETUDE_TESTS=OFF,all)

install: all
	DESTDIR="$(DESTDIR)" cmake --install $(BUILD_DIR) --prefix "$(INSTALL_PREFIX)"

# By name, so that it needs no build folder.
uninstall:
	cd "$(DESTDIR)$(INSTALL_PREFIX)/" && rm -rf bin/etude include/etude lib/libetude.so* lib/libetude_*.so \
		lib/cmake/etude lib/pkgconfig/etude.pc share/doc/etude share/man/man1/etude.1

wheel:
	scripts/build_wheel $(BUILD_DIR)/wheel $(BUILD_DIR)/dist

demo:
	@scripts/install_packages build demo
	@$(MAKE) all
	$(BUILD_DIR)/etude train $(DEMO_DATA)/train-images-idx3-ubyte.gz --target label \
		--test $(DEMO_DATA)/t10k-images-idx3-ubyte.gz -o $(BUILD_DIR)/demo --overwrite

# Python's packages arrive while the compiler works.
test:
	@scripts/install_packages build test python
	@$(MAKE) --silent $(VENV)/installed & $(MAKE) test-programs; built=$$?; wait $$! && exit $$built
	cd $(BUILD_DIR) && ctest --output-on-failure --parallel $(JOBS)
	ETUDE_BINARY=$(BUILD_DIR)/etude $(PYTEST)
	MALLOC_PERTURB_=165 ETUDE_BINARY=$(BUILD_DIR)/etude $(PYTEST) tests/python

test-programs:
	$(call build,$(BUILD_DIR),-DETUDE_TESTS=ON,all)

# Python cannot load a sanitized library, so it gets the plain one.
test-sanitized: $(VENV)/installed
	@scripts/install_packages build test
	$(call build,$(BUILD_DIR),,libetude)
	$(call build,$(BUILD_DIR)/sanitize,$(SANITIZED),all)
	cd $(BUILD_DIR)/sanitize && ctest --output-on-failure --parallel $(JOBS)
	ETUDE_BINARY=$(BUILD_DIR)/sanitize/etude $(PYTEST) -m "not large"

test-pretrained: $(VENV)/installed
	@scripts/install_packages build
	$(call build,$(BUILD_DIR),,$(BENCH_PROGRAMS))
	$(VENV)/bin/python bench/run.py --build $(BUILD_DIR) --dry-run $(PRETRAINED_PARTS) >$(BUILD_DIR)/pretrained.md
	@cat $(BUILD_DIR)/pretrained.md
	@! grep -F '**missed**' $(BUILD_DIR)/pretrained.md

lint: $(VENV)/installed
	@scripts/install_packages build test lint
	scripts/check_layers
	shellcheck .ci/run $(filter-out %.py %/__pycache__,$(wildcard scripts/*))
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	@clang-format --dry-run --Werror $(C_FILES)
	@cmake -S . -B $(BUILD_DIR)/lint --log-level=WARNING -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON $(CMAKE_FLAGS)
	@printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P $(JOBS) -n 1 clang-tidy -p $(BUILD_DIR)/lint --quiet \
		--extra-arg=-fno-caret-diagnostics

format: $(VENV)/installed
	@scripts/install_packages lint
	@clang-format -i $(C_FILES)
	$(VENV)/bin/ruff format

fuzz: $(VENV)/installed
	@scripts/install_packages build fuzz
	$(call build,$(BUILD_DIR),,etude)
	$(call build,$(BUILD_DIR)/fuzz,$(FUZZED),fuzz)
	$(VENV)/bin/python tests/fuzz/run.py $(BUILD_DIR)/etude $(BUILD_DIR)/fuzz/fuzz $(FUZZ_SECONDS) $(TARGETS)

bench: $(VENV)/installed
	@scripts/install_packages build test bench
	$(call build,$(BUILD_DIR),-DETUDE_TESTS=OFF,$(BENCH_PROGRAMS))
	$(call build,$(BUILD_DIR)/sanitize,$(SANITIZED),faults)
	$(VENV)/bin/python bench/run.py --build $(BUILD_DIR) $(PARTS)

clean:
	rm -rf $(BUILD_DIR)

$(VENV)/installed: requirements-dev.txt
	@scripts/install_packages python
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --no-compile --disable-pip-version-check -r requirements-dev.txt
	@touch $@
