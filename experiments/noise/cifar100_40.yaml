data:
  init_args:
    noise:
      - class_path: lnoise.data.CIFAR100Images
        init_args:
          rate: 0.4
