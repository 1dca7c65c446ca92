from core.mil.networks.hyperparameters import sample_hyperparameters


def test_search_covers_published_ranges_and_extends_shorter_search():
    trials = sample_hyperparameters("Avg-a", 400, seed=3)
    assert trials[:5] == sample_hyperparameters("Avg-a", 5, seed=3)
    rates, decays = [trial.learning_rate for trial in trials], [trial.weight_decay for trial in trials]
    assert (min(rates), max(rates), min(decays), max(decays)) == (1e-6, 9e-4, 1e-4, 9e-2)
    widths = {(trial.bottleneck_width, trial.hidden_width) for trial in trials}
    assert widths == {(bottleneck, hidden) for bottleneck in (8, 32, 64) for hidden in (64, 128)}
