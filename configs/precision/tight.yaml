# @package _global_
target_error: 0.01
max_minutes: 120
