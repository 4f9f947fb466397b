# make          build/etude and build/libetude.so
# make demo     train on Fashion-MNIST
# make test     every test, plain and under the sanitizers
# make lint     every linter; `make format` mends the layout
# make fuzz     a short run of each libFuzzer target (FUZZ_SECONDS=60 TARGETS="csv json" for a longer one)
# make bench    measure against the peers and rewrite docs/performance.md (some parts: PARTS="steps kills")
# On Debian and Ubuntu, each but plain `make` first installs what it lacks.

BUILD_DIR ?= build
CMAKE_FLAGS ?=
DEMO_DATA ?= /usr/share/datasets/fashion-mnist
FUZZ_SECONDS ?= 0
JOBS ?= $(shell nproc)

MAKEFLAGS += --no-print-directory
export CMAKE_GENERATOR ?= $(if $(shell command -v ninja),Ninja,Unix Makefiles)
VENV = $(BUILD_DIR)/venv
SANITIZED = -DETUDE_TESTS=ON -DETUDE_SANITIZE=ON -DETUDE_HOST_ONLY=ON
C_FILES = $(shell find include src tests bench -name '*.[ch]')
# Tests run side by side, so threads that wait must not spin.
PYTEST = OMP_WAIT_POLICY=passive ETUDE_LIBRARY=$(BUILD_DIR)/libetude.so $(VENV)/bin/pytest -q -n $(JOBS)

# $(call build,FOLDER,CMAKE OPTIONS,TARGETS)
define build
	@command -v cmake >/dev/null || { echo "Missing: cmake. Run scripts/install_packages build" >&2; exit 1; }
	@cmake -S . -B $(1) --log-level=WARNING $(2) $(CMAKE_FLAGS)
	@cmake --build $(1) --parallel $(JOBS) --target $(3)
endef

.PHONY: all demo test lint format fuzz bench clean
.NOTPARALLEL:

all:
	$(call build,$(BUILD_DIR),-DETUDE_TESTS=OFF,all)

demo:
	@scripts/install_packages build demo
	@$(MAKE) all
	$(BUILD_DIR)/etude train $(DEMO_DATA)/train-images-idx3-ubyte.gz --target label \
		--test $(DEMO_DATA)/t10k-images-idx3-ubyte.gz -o $(BUILD_DIR)/demo --overwrite

test: $(VENV)/installed
	@scripts/install_packages build test
	$(call build,$(BUILD_DIR),-DETUDE_TESTS=ON,all)
	$(call build,$(BUILD_DIR)/sanitize,$(SANITIZED),all)
	cd $(BUILD_DIR) && ctest --output-on-failure --parallel $(JOBS)
	cd $(BUILD_DIR)/sanitize && ctest --output-on-failure --parallel $(JOBS)
	ETUDE_BINARY=$(BUILD_DIR)/etude $(PYTEST)
	ETUDE_BINARY=$(BUILD_DIR)/sanitize/etude $(PYTEST) -m "not large"

lint: $(VENV)/installed
	@scripts/install_packages build test lint
	scripts/check_layers
	shellcheck .ci/run scripts/*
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
	$(call build,$(BUILD_DIR)/fuzz,$(SANITIZED) -DETUDE_TESTS=OFF -DETUDE_FUZZ=ON -DCMAKE_C_COMPILER=clang,fuzz)
	$(VENV)/bin/python tests/fuzz/run.py $(BUILD_DIR)/etude $(BUILD_DIR)/fuzz/fuzz $(FUZZ_SECONDS) $(TARGETS)

bench: $(VENV)/installed
	@scripts/install_packages build test bench
	$(call build,$(BUILD_DIR),-DETUDE_TESTS=OFF,etude floor open_table)
	$(call build,$(BUILD_DIR)/sanitize,$(SANITIZED),faults)
	$(VENV)/bin/python bench/run.py --build $(BUILD_DIR) $(PARTS)

clean:
	rm -rf $(BUILD_DIR)

$(VENV)/installed: requirements-dev.txt
	@scripts/install_packages python
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r requirements-dev.txt
	@touch $@
