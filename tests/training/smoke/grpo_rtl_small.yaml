dataset.path: examples/rtl
dataset.options.per_module: 2
