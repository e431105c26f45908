import * as z from 'zod';
import { DEFAULT_LIST_LENGTH, MAX_LIST_LENGTH } from './list-requests.js';
import { REFUSAL_CODES } from './refusal.js';
import { MAX_EXPLAINED } from './service.js';

/*
 * These schemas only describe the HTTP routes. They never validate a request: parsing a body would round ids beyond 2^53,
 * so json-spans.ts reads the raw bytes.
 */

/** The schemas that the OpenAPI document lists by name. */
export const namedSchemas = z.registry<{ id: string }>();

function named<Schema extends z.ZodType>(id: string, schema: Schema): Schema {
  namedSchemas.add(schema, { id });
  return schema;
}

const record = named(
  'Record',
  z
    .xor([z.looseObject({}), z.string()])
    .describe('A record as in training, with or without its label: an object, or a line of a text format'),
);

const queryOptions = {
  context: record.optional(),
  model: z.string().optional().describe('The name of the model that should answer; the champion by default'),
  form: z
    .enum(['raw', 'base64', 'decoded'])
    .optional()
    .describe(
      'Whether the records are as on the topic, are those bytes in base64, or are decoded. Detected by default.',
    ),
};

const choiceOptions = {
  id: z
    .union([z.string(), z.int()])
    .optional()
    .describe('Names the decision in the log. The same id draws the same choice from the same model.'),
  top: z.int().min(1).optional().describe('How many candidates the ranking lists; all by default'),
};

const query = named(
  'Request',
  z
    .xor([
      z.strictObject({ instances: z.array(record), ...queryOptions }),
      z.strictObject({ candidates: z.array(record), ...queryOptions, ...choiceOptions }),
    ])
    .describe('The fields of the context are added to each record that lacks them. Candidates are also ranked.'),
);

const id = z.union([z.string(), z.number()]);

const listOptions = {
  count: z.int().min(1).max(MAX_LIST_LENGTH).default(DEFAULT_LIST_LENGTH),
  exclude: z.array(id).optional().describe('Items to leave out'),
  minRatings: z.int().optional().describe('Leaves out items with fewer ratings'),
};

const includeRated = z.boolean().optional().describe('Keeps the items that the user has rated');

const prediction = named(
  'Prediction',
  z
    .xor([z.number(), z.record(z.string(), z.number())])
    .describe('A probability or a value; under softmax, the probability of each class'),
);

const contribution = z.object({ feature: z.string(), value: z.number(), weight: z.number(), contribution: z.number() });

const explanation = named(
  'Explanation',
  z.object({
    prediction,
    margin: z
      .number()
      .describe('The baseline plus all contributions: a logit, the log of the value, or the value itself'),
    baseline: z.number(),
    contributions: z.array(contribution).describe('The largest first'),
    class: z.string().optional().describe('Under softmax, the likeliest class, which the other fields explain'),
    history: z
      .record(z.string(), z.union([z.number(), z.string(), z.null()]))
      .optional()
      .describe('The value of each history feature, or null if it is missing'),
  }),
);

const answer = z.object({
  model: z.string().describe('The name of the pipeline that learned the model'),
  version: z.string(),
  unknownFields: z
    .array(z.string())
    .optional()
    .describe('Fields that the model does not know, and that add nothing to a score'),
  degraded: z
    .object({ missingShards: z.array(z.int()).describe('Shards whose weights were taken as zero') })
    .optional(),
});

const predictions = answer.extend({
  predictions: z
    .array(prediction.nullable())
    .describe('In the order of the request. They are null for a choice that was made before any model.'),
  ranking: z
    .array(z.int())
    .optional()
    .describe('The indices of the candidates: the choice, and then the others, the highest prediction first'),
  probability: z.number().optional().describe('The chance that the choice had. It is 1 unless the server explores.'),
  id: z.string().optional().describe('The request’s id, or one that a server which explores or logs has made up'),
});

function itemList(score: string): z.ZodType {
  return answer.extend({
    known: z.boolean().describe('Whether the model has seen the user or item that was asked about'),
    items: z.array(z.object({ item: z.string(), [score]: z.number() })).describe('The best first'),
  });
}

/** The routes that answer from the model. Each is `POST /v1/NAME`. */
export const PREDICTION_ROUTES = {
  predict: {
    summary: 'Score records, or rank candidates against one context',
    request: query,
    response: named('Predictions', predictions),
  },
  explain: {
    summary: `Each feature’s contribution, for up to ${MAX_EXPLAINED} records`,
    request: query,
    response: named('Explanations', answer.extend({ explanations: z.array(explanation) })),
  },
  recommend: {
    summary: 'A user’s top items, from a ratings model',
    request: named('RecommendRequest', z.strictObject({ user: id, ...listOptions, includeRated })),
    response: named('Recommendations', itemList('prediction')),
  },
  similar: {
    summary: 'The items most similar to a given item, from a ratings model',
    request: named('SimilarRequest', z.strictObject({ item: id, ...listOptions })),
    response: named('Similarities', itemList('similarity')),
  },
};

export const modelDescription = named(
  'Model',
  z
    .object({
      ready: z.boolean(),
      source: z.enum(['shards', 'file', 'snapshot']),
      model: z.string(),
      version: z.string(),
      type: z.string(),
      loss: z.string(),
      tweediePower: z.number(),
      quantile: z.number(),
      format: z.string(),
      examples: z.int(),
      missingShards: z.array(z.int()),
      held: z.boolean().describe('Whether a hold makes a snapshot answer in place of the shards'),
      file: z.string().describe('The path of the model file'),
      ageSeconds: z.number().describe('Time since the model file was written'),
      historyAgeSeconds: z.number().describe('Time since the snapshot of the history was taken, unless it is live'),
      loads: z.int(),
      failedLoads: z.int(),
      problem: z.string().describe('Why the newest file is not the one in use'),
    })
    .partial()
    .required({ ready: true, source: true }),
);

export const errorResponse = named(
  'Error',
  z.object({
    error: z.object({
      code: z.enum([...REFUSAL_CODES, 'unauthorized', 'error']),
      message: z.string(),
      instance: z.int().optional().describe('The index of the record at fault'),
      field: z.string().optional(),
    }),
  }),
);
