# After short.yaml: a wider network, larger batches and more epochs, for about five minutes on an H100.
trainer:
  max_epochs: 200
data:
  init_args:
    batch_size: 512
model:
  init_args:
    network:
      class_path: lnoise.FastCNN
      init_args: {width: 4}
