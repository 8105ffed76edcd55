dataset.options: {families: [shared_adder]}
