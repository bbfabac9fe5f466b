from mixing.running import mix


def test_no_rule_is_broken_where_features_meet(qtbot, monkeypatch, tmp_path, tiny_model):
    counts = mix(qtbot, monkeypatch, tmp_path, tiny_model(), steps=100)
    assert len(counts) > 10


def test_nor_with_the_lock_on(qtbot, monkeypatch, tmp_path, tiny_model):
    assert len(mix(qtbot, monkeypatch, tmp_path, tiny_model(), steps=30, first_seed=7, is_locked=True)) > 5
