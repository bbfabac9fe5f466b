from mixing.running import mix


def test_no_rule_is_broken_where_features_meet(qtbot, monkeypatch, tmp_path, tiny_model):
    counts = mix(qtbot, monkeypatch, tmp_path, tiny_model(), steps=150)
    assert len(counts) > 10
