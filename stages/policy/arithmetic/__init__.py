"""Arithmetic that gives the same bits on every machine. docs/arithmetic.md is its definition.

Only correctly rounded operations are used, one at a time, and every sum is either of integers that cannot overflow or
in a stated order. Changing the order of two operations changes the run format's `arithmetic` rule.

`narrow` is true in the precision bfloat16 and false in the others. Values are float32 unless the precision is float64.
"""
