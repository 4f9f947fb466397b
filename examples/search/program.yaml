# Any program as a trial:
#   etude tune -c examples/search/program.yaml -- python3 examples/search/program.py \
#       --rate {rate} --momentum {momentum} --folder {folder} --done {done} --epochs {epochs}
hyperopt:
  metric: loss
  parameters:
    rate: {space: loguniform, lower: 0.001, upper: 1}
    method: {space: choice, categories: [plain, momentum], keys: []}
    momentum: {space: uniform, lower: 0.5, upper: 0.95, when: {method: momentum}}
  executor:
    scheduler: {type: hyperband, max_t: 9, reduction_factor: 3}
