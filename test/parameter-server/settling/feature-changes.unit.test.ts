import { expect, test } from 'vitest';
import '../../../src/app/components.js';
import { parsePipeline } from '../../../src/app/settings/parse.js';
import { adaptSpec } from '../../../src/learning/inference/adapt.js';
import { featureChanges } from '../../../src/parameter-server/settling/feature-changes.js';

const STORED = {
  encoding: 3,
  type: 'linear',
  loss: 'logistic',
  bias: true,
  normalize: true,
  layout: { format: 'json' },
  declared: { label: 'click', ignore: [], categorical: [], numeric: [], text: [], time: [], crosses: [] },
  columns: [
    { name: 'click', kind: 'number' },
    { name: 'site', kind: 'category' },
    { name: 'ad', kind: 'category' },
    { name: 'price', kind: 'number', scaling: { center: 5, scale: 2 } },
  ],
  laterColumns: ['device'],
};

function specUnder(settings) {
  const config = parsePipeline({ source: { files: ['unread.jsonl'] }, ...settings }, 'the test');
  const { spec } = adaptSpec(STORED, config, 'the stored model', false);
  const inferred = spec.columns.map((column) => (column.computed ? { ...column, kind: 'number' } : column));
  const columns = inferred.map((column) =>
    column.computed ? { ...column, computed: { definition: 'known' } } : column,
  );
  return { ...spec, columns };
}

const input = (settings) => ({ input: settings });
const history = (window) => ({
  history: { time: 'ts', features: { uses: { by: 'ad', op: 'count', window } }, derive: { twice: 'uses * 2' } },
});
const changesOf = (before, after, retired?) => featureChanges(specUnder(before), specUnder(after), retired).changes;

test.each([
  [{}, {}],
  [{}, input({ crosses: [['site', 'ad']] })],
  [
    input({ crosses: [['site', 'ad']] }),
    input({
      crosses: [
        ['ad', 'site'],
        ['ad', 'price'],
      ],
    }),
  ],
  [input({ ignore: ['ad'] }), {}],
  [{}, input({ categorical: ['site'], ignore: ['unseen*'] })],
  [{}, input({ derive: { double: 'price * 2' } })],
  [{}, input({ filter: 'price > 1' })],
  [{}, history('1h')],
  [{ model: { bias: false } }, {}],
  [{}, { model: { optimizer: { learningRate: 0.01 } } }],
])('from %j to %j needs no wait', (before, after) => {
  expect(changesOf(before, after)).toEqual([]);
});

const inNewWay = (name) => `column "${name}" is read or computed in a new way`;

test.each([
  [{}, input({ ignore: ['ad'] }), ['column "ad" was removed']],
  [{}, input({ only: ['site', 'ad'] }), ['column "price" was removed', 'column "device" was removed']],
  [{}, input({ categorical: ['price'] }), [inNewWay('price')]],
  [input({ crosses: [['site', 'ad']] }), {}, ['cross ad × site was removed']],
  [
    input({ crosses: [['site', 'ad']] }),
    input({
      crosses: [
        ['site', 'ad'],
        ['ad', '*'],
      ],
    }),
    ['cross * × ad overlaps an earlier one'],
  ],
  [{}, { model: { bias: false } }, ['the bias was removed']],
  [input({ derive: { more: 'price * 2' } }), {}, ['column "more" was removed']],
  [input({ derive: { more: 'price * 2' } }), input({ derive: { more: 'price * 3' } }), [inNewWay('more')]],
  [{}, input({ derive: { price: 'price * 3' } }), [inNewWay('price')]],
  [history('1h'), history('2h'), [inNewWay('uses'), inNewWay('twice')]],
  [history('1h'), {}, ['column "uses" was removed', 'column "twice" was removed']],
])('from %j to %j needs a wait', (before, after, changes) => {
  expect(changesOf(before, after)).toEqual(changes);
});

test('a feature that returns is no addition, since it has its old weights', () => {
  const without = input({ ignore: ['ad'] });
  const { retired } = featureChanges(specUnder({}), specUnder(without));
  expect(changesOf(without, without, retired)).toEqual([]);
  expect(changesOf(without, {}, retired)).toEqual(['column "ad" has returned']);
});
