// Plays a market with one worker and one shard in this thread, which is fast enough to average over many markets.
import '../../../src/app/components.js';
import { draw } from '../../../src/extensions/decisions/choosing/exploration.js';
import { hasLanes } from '../../../src/learning/optimizers/optimizer-type.js';
import { KeyStore } from '../../../src/parameter-server/table/key-store.js';
import { Passes } from '../../../src/training/workers/passes.js';
import { BatchWorkspace } from '../../../src/training/workers/workspace.js';
import { modelInProcess, recordsOf } from '../../models/support.js';
import { scoreOf } from './market.mjs';

const LAYOUT = { format: 'csv', delimiter: ',', columns: ['label', 'interest', 'ad', 'topic'] };

/** Returns a function that plays a market with the default model, given the chances of the ranked candidates. */
export async function quickPlayer() {
  const sample = recordsOf(['1,i0,ad0,t0', '0,i1,ad1,t1'], LAYOUT);
  const input = { crosses: [['interest', 'topic']] };
  const { spec, optimizer, parser, batch } = await modelInProcess({ optimizer: { type: 'auto' } }, sample, input);
  const workspace = new BatchWorkspace([spec], {});
  workspace.useLanes([hasLanes(optimizer)]);
  const passes = new Passes([{ spec, optimizer, localPass: true }], undefined);

  function rank(store, lines, examples) {
    parser.parse(recordsOf(lines, LAYOUT));
    batch.begin(1);
    batch.receive(0, store.pull(batch.viewKeys(0).slice()));
    batch.run();
    const predictions = lines.map((_, row) => batch.prediction(row));
    const uncertainties = lines.map((_, row) => batch.uncertainty(row));
    const ranking = [...lines.keys()].sort((a, b) => predictions[b] - predictions[a]);
    return { predictions, uncertainties, ranking, predictor: { spec, examples } };
  }

  function learn(store, lines) {
    const records = { ...recordsOf(lines, LAYOUT), epoch: 0 };
    workspace.read(records, 0, 1, undefined, false);
    const weights = [[store.pullForLearning(workspace.keys[0][0])]];
    const { updates } = passes.run(workspace, { weights, blends: [store.blend], concurrency: 1, champion: 0 }, records);
    const [[{ keys, values, counts }]] = updates;
    store.push(keys, values, counts);
    store.pushBlend(workspace.batches[0].blend);
  }

  return (market, chancesFor) => {
    const { ads, liveAds, visits, seed } = market;
    const store = new KeyStore(optimizer);
    const lineOf = (label, interest, ad) => `${label},i${interest},ad${ad},t${ads[ad].topic}`;
    const choices = [];
    while (choices.length < visits.length) {
      const first = choices.length;
      // Visitors with one interest meet the same model and the same ads throughout a batch.
      const offers = [];
      const lines = visits.slice(first, first + market.batch).map(({ interest, firstAd, luck }, at) => {
        if (!offers[interest]) {
          const candidates = Array.from({ length: liveAds }, (_, place) => lineOf(0, interest, firstAd + place));
          const ranked = rank(store, candidates, first);
          offers[interest] = { ranking: ranked.ranking, chances: chancesFor(ranked) };
        }
        const choice = draw(offers[interest].chances, offers[interest].ranking, 'default', `${seed}-${first + at}`);
        choices.push(choice);
        return lineOf(Number(luck < ads[firstAd + choice].rates[interest]), interest, firstAd + choice);
      });
      learn(store, lines);
    }
    return scoreOf(market, choices);
  };
}
