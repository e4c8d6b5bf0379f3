data:
  init_args:
    noise:
      - class_path: lnoise.data.CIFAR100Images
        init_args:
          rate: 0.2
      - class_path: lnoise.data.Symmetric
        init_args:
          rate: 0.4
