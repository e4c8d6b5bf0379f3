# 10,000 images and 40 epochs, for a machine without a GPU. The test set is scored in the last epoch alone.
trainer:
  max_epochs: 40
  callbacks:
    - class_path: lnoise.callbacks.RunResults
      init_args:
        test_epochs: 1
data:
  init_args:
    max_per_class: 1000
