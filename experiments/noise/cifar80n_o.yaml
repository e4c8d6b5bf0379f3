# CIFAR80N-O with 20% symmetric noise.
data:
  class_path: CIFAR100
  init_args:
    noise:
      - class_path: lnoise.data.HeldOutClasses
      - class_path: lnoise.data.Symmetric
        init_args:
          rate: 0.2
