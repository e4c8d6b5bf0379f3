# lightning.pytorch==2.6.6
seed_everything: 0
trainer:
  max_epochs: 7
  default_root_dir: runs/inscorr
  precision: 32-true
  accelerator: cpu
  devices: 1
  logger: false
  callbacks:
  - class_path: tests.released.runs.SaveMiddle
  plugins: null
  enable_checkpointing: true
  enable_model_summary: false
  num_sanity_val_steps: 0
  benchmark: null
  direct_steps: true
  strategy: auto
  num_nodes: 1
  fast_dev_run: false
  min_epochs: null
  max_steps: -1
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  log_every_n_steps: null
  enable_progress_bar: false
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  inference_mode: true
  use_distributed_sampler: true
  profiler: null
  detect_anomaly: false
  barebones: false
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  enable_autolog_hparams: true
  model_registry: null
model:
  class_path: lnoise.MInsCorr
  init_args:
    attack: null
    correction_epoch: null
    discard_weight: 0.1
    ramp_epochs: null
    noise_rate: null
    optimizer:
      class_path: torch.optim.Adam
      init_args:
        lr: 0.01
        betas:
        - 0.9
        - 0.999
        eps: 1.0e-08
        weight_decay: 0.0
        amsgrad: false
        foreach: null
        maximize: false
        capturable: false
        differentiable: false
        fused: null
        decoupled_weight_decay: false
    lr_scheduler: null
    network:
      class_path: lnoise.CNN7
      init_args:
        width: 0.03125
    pretrained: null
    num_classes: null
data:
  class_path: lnoise.Arrays
  init_args:
    train: train.npz
    test: test.npz
    predict: null
    root: data
    noise:
    - class_path: lnoise.Symmetric
      init_args:
        rate: 0.3
    batch_size: 8
    val_fraction: 0.1
    max_per_class: null
    seed: null
    crop: true
    flip: null
    with_index: true
    normalize: false
    transform: null
    eval_transform: null
    device: cpu
optimizer: null
lr_scheduler: null
ckpt_path: null
