"""Run by scripts/soak."""

import random
import subprocess
import sys
import time
from collections import Counter

from cutaway import locking
from cutaway.storage import converting
from cutaway.storage.lock import vault
from locked import PASSPHRASE, PLANTED, QUICK, fill_the_folder, ignore, readable_in

TURNING = f"""
from cutaway import locking
from cutaway.storage.lock import keyfile, vault
import sqlcipher3, cutaway.storage.lock.data_key
keyfile.ARGON2 = {QUICK!r}
print(flush=True)
while True:
    if vault.state() == "off":
        locking.turn_on({PASSPHRASE!r}, keyfile.new_recovery_key(), id, id)
    vault.unlock({PASSPHRASE!r})
    locking.turn_off(id, id)
"""


def test_fifty_kills_while_the_lock_goes_on_and_off(home, tmp_path):
    check = fill_the_folder(tmp_path, chats=600)
    chance = random.Random(0)
    states = Counter()
    for number in range(50):
        with subprocess.Popen([sys.executable, "-c", TURNING], stdout=subprocess.PIPE) as turning:
            turning.stdout.readline()
            time.sleep(chance.uniform(0, 1.2))
            assert turning.poll() is None
            turning.kill()
        vault.hold(None)
        states[state := vault.state()] += 1
        if state != "off":
            vault.unlock(PASSPHRASE)
        check()
        if number % 2 and converting.is_unfinished():
            locking.finish(ignore, ignore)
            check()
            assert vault.state() == "off" or not readable_in([home], PLANTED)
    print(f"\n50 kills, and everything opened after each: {dict(states)}")
