# The published search: 60 trainings of 200 epochs. Pass --model.schedule to reuse a finished one.
model:
  class_path: SInsCorr
  init_args:
    rounds: 10
    candidates: 6
    trial_epochs: 200
