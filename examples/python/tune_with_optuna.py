"""Lets Optuna choose the configurations, and the farm measure them.

Usage: python tune_with_optuna.py [ROUNDS]
"""

import sys
from pathlib import Path

import optuna

import clfarm

SPEC = Path(__file__).parent.parent / "scale" / "scale.toml"
# The farm compiles these side by side.
AT_ONCE = 4

optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=1, constant_liar=True))
farm = clfarm.connect()
device = next(it for it in farm.devices() if it["state"] in ("ready", "busy"))

with farm.session(SPEC, on=f"class={device['class']}") as session:
    for _ in range(int(sys.argv[1]) if len(sys.argv) > 1 else 8):
        trials = [study.ask() for _ in range(AT_ONCE)]
        proposed = [
            {"GROUP": 2 ** it.suggest_int("group", 3, 9), "STEP": 2 ** it.suggest_int("step", 0, 4)}
            for it in trials
        ]
        for result in session.stream(proposed):
            if result.time_ms is None:
                study.tell(trials[result.index], state=optuna.trial.TrialState.FAIL)
            else:
                trials[result.index].set_user_attr("parameters", result.parameters)
                study.tell(trials[result.index], result.time_ms)

print(f"best: {study.best_value:.3f} ms with {study.best_trial.user_attrs['parameters']}")
