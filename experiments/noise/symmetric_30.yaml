data:
  init_args:
    noise:
      - class_path: lnoise.data.Symmetric
        init_args:
          rate: 0.3
