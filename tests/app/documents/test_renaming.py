import threading

from cutaway.documents.collections import Documents


def test_a_collection_that_is_renamed_while_it_is_being_opened_does_not_come_back(monkeypatch):
    documents = Documents(engine=None)
    documents.collection("Flat", create=True)
    renaming = threading.Thread(target=documents.rename_collection, args=("Flat", "Home"))
    index = documents._index

    def late(*arguments, **options):
        monkeypatch.setattr(documents, "_index", index)
        renaming.start()
        renaming.join(0.3)
        return index(*arguments, **options)

    monkeypatch.setattr(documents, "_index", late)
    documents.collection("Flat")
    renaming.join()
    assert documents.names() == ["Home"]
