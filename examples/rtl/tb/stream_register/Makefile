SIM ?= icarus
COCOTB_TOPLEVEL = stream_register
COCOTB_TEST_MODULES = test_stream_register
VERILOG_SOURCES = ../../src/stream_register.v

BYTES = 1
COMPILE_ARGS += -P $(COCOTB_TOPLEVEL).WIDTH=$(shell echo $$(( 8 * $(BYTES) )))

include $(shell cocotb-config --makefiles)/Makefile.sim
