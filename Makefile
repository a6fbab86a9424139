PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE := $(wildcard server/shapewire_server/native/*.h server/shapewire_server/native/*.cc)
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test wheel docs pytorch lint protos stubs listing bench interop fuzz sanitize races libcxx oldest soak kills image

demo: $(VENV)/server.ready
	scripts/demo $(BIN)/shapewire

test: $(VENV)/dev.ready
	$(BIN)/pytest --numprocesses 2 --dist loadfile

wheel: build/wheel-tools/ready
	scripts/build-wheel build/wheel-tools/bin
	scripts/check-wheel build/wheel-tools/bin/python dist/*.whl

docs: build/docs-tools/ready
	$(PYTHON) scripts/gather_manual.py
	PATH="$(CURDIR)/build/docs-tools/bin:$$PATH" zensical build --clean --strict

pytorch: $(VENV)/pytorch.ready

lint: $(VENV)/dev.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	scripts/generate-stubs --check

protos:
	buf lint protos

stubs:
	scripts/generate-stubs

listing: $(VENV)/dev.ready
	$(BIN)/python tests/compatibility/public_api.py >tests/compatibility/public_api.txt

bench: $(VENV)/peers.ready
	$(BIN)/python -m benchmarks $(ARGS)

interop: $(VENV)/peers.ready
	$(BIN)/pytest tests/interop

fuzz: $(VENV)/dev.ready
	$(INSTALL) atheris==3.0.0
	scripts/fuzz $(BIN)/python $(ARGS)

sanitize: $(VENV)/dev.ready
	scripts/sanitize $(BIN)/python

races: $(VENV)/dev.ready
	scripts/check-races $(BIN)/python $(ARGS)

libcxx: $(VENV)/dev.ready
	scripts/check-libcxx $(BIN)/python

oldest: $(VENV)/dev.ready
	scripts/check-oldest $(BIN)/python

soak: $(VENV)/dev.ready
	$(BIN)/python -m stress.soak $(ARGS)
	$(BIN)/python -m stress.soak_in_process $(ARGS)

kills: $(VENV)/dev.ready
	$(BIN)/python -m stress.kills $(ARGS)

image:
	scripts/check-image

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# pip treats the extension as optional and hides its compile errors, so import it.
$(VENV)/server.ready: pyproject.toml setup.py constraints.txt $(NATIVE) | $(BIN)/python
	rm -f server/shapewire_server/native/*.so
	$(INSTALL) --editable '.[server,images]'
	$(BIN)/python -c 'from shapewire_server.launch import load_server; load_server()'
	touch $@

$(VENV)/dev.ready: $(VENV)/server.ready requirements/dev.txt
	$(INSTALL) --requirement requirements/dev.txt
	touch $@

$(VENV)/pytorch.ready: $(VENV)/dev.ready requirements/pytorch.txt
	$(INSTALL) --requirement requirements/pytorch.txt
	touch $@

$(VENV)/peers.ready: $(VENV)/pytorch.ready requirements/peers.txt
	$(INSTALL) --requirement requirements/peers.txt
	touch $@

# These need nothing of $(VENV), so they neither wait for its compile nor install beside it.
build/%-tools/ready: requirements/%.txt constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --constraint constraints.txt --requirement $<
	touch $@
