data:
  init_args:
    noise:
      - class_path: lnoise.data.Gaussian
        init_args:
          rate: 0.6
