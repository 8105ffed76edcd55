dataset.options: {families: [operator]}
