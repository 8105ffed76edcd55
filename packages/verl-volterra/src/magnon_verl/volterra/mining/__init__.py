"""`data import rtl`: makes tasks from the modules of a Verilog repository."""
