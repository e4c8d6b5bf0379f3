# GRIP for scales/subset.yaml: lnoise's defaults, with a warm-up that ends before 10,000 images are memorised.
model:
  class_path: GRIP
  init_args:
    warm_up_epochs: 5
