"""Plays the market of market.mjs with Vowpal Wabbit, which gets the same features, cross and delay as Freshet."""

import json
import random
import sys

import vowpalwabbit


def lines_of(market, visit):
    live = range(visit["firstAd"], visit["firstAd"] + market["liveAds"])
    return [f"shared |u i{visit['interest']}"] + [f"|a ad{ad} |t t{market['ads'][ad]['topic']}" for ad in live]


def play(market, settings):
    learner = vowpalwabbit.Workspace(f"--cb_explore_adf -q ut --quiet {settings}")
    chance = random.Random(market["seed"])
    choices = []
    for first in range(0, len(market["visits"]), market["batch"]):
        examples = []
        for visit in market["visits"][first : first + market["batch"]]:
            lines = lines_of(market, visit)
            probabilities = learner.predict(lines)
            [choice] = chance.choices(range(len(probabilities)), probabilities)
            rate = market["ads"][visit["firstAd"] + choice]["rates"][visit["interest"]]
            cost = -1 if visit["luck"] < rate else 0
            lines[1 + choice] = f"0:{cost}:{probabilities[choice]} {lines[1 + choice]}"
            examples.append(lines)
            choices.append(choice)
        for lines in examples:
            learner.learn(lines)
    learner.finish()
    return choices


job = json.load(sys.stdin)
print(json.dumps([play(job["market"], settings) for settings in job["settings"]]))
