"""A simulated web site for pipelines/decisions.yaml. It asks Freshet which ad to show, and prints the clicks:

    python3 pipelines/decisions-client.py | freshet produce - --topic decision-clicks
"""

import argparse
import http.client
import json
import random
import sys
import time
import urllib.error
import urllib.request
import uuid

TOPICS = ["sport", "travel", "food", "music"]
REPORT_EVERY = 500
HEARTBEAT_SECONDS = 0.2


def emit(**outcome):
    """Prints an outcome. One with only a time is a heartbeat, which says that no earlier click is still to come."""
    print(json.dumps({**outcome, "ts": round(1000 * time.time())}), flush=True)


def choose(url, request):
    """Repeats the request until a server answers it. Every try has the same id, so the decision counts once."""
    while True:
        try:
            with urllib.request.urlopen(f"{url}/v1/predict", json.dumps(request).encode(), timeout=5) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            if error.code < 500:
                sys.exit(error.read().decode())
        except (OSError, http.client.HTTPException):
            pass
        emit()
        time.sleep(HEARTBEAT_SECONDS)


def click_rate(visitor, ad):
    return 0.5 if visitor["interest"] == ad["topic"] else 0.05


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url", default="http://127.0.0.1:9464")
    parser.add_argument("--visits", type=int, default=5000)
    parser.add_argument("--rate", type=float, default=200, help="the most visits in a second")
    options = parser.parse_args()

    ads = [{"id": f"ad{number}", "topic": TOPICS[number % len(TOPICS)]} for number in range(8)]
    clicks = 0
    emit()
    for visit in range(1, options.visits + 1):
        visitor = {"interest": random.choice(TOPICS)}
        answer = choose(options.url, {"id": str(uuid.uuid4()), "context": visitor, "candidates": ads, "top": 1})
        shown = ads[answer["ranking"][0]]
        if random.random() < click_rate(visitor, shown):
            clicks += 1
            emit(id=answer["id"])
        if visit % REPORT_EVERY == 0:
            print(f"{visit} visits: click rate {clicks / REPORT_EVERY:.2f}, model {answer['version']}", file=sys.stderr)
            clicks = 0
        time.sleep(1 / options.rate)

    # The last windows close only when the outcomes have moved past them.
    for _ in range(8):
        time.sleep(HEARTBEAT_SECONDS)
        emit()


if __name__ == "__main__":
    main()
