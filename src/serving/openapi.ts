import { packageVersion } from '../base/package-files.js';
import { TIMEOUT_HEADER } from './http-routes.js';
import { MAX_CHOSEN } from './recommending.js';
import { REFUSAL_CODES } from './refusal.js';
import { MAX_EXPLAINED } from './service.js';

const reference = (name: string): object => ({ $ref: `#/components/schemas/${name}` });
const listOf = (items: object, description?: string): object => ({ type: 'array', items, description });
const typed = (type: string, description?: string): object => ({ type, description });
const object = (required: Record<string, object>, optional: Record<string, object> = {}): object => ({
  type: 'object',
  required: Object.keys(required),
  properties: { ...required, ...optional },
});
const json = (name: string): object => ({ 'application/json': { schema: reference(name) } });

const answer = (results: Record<string, object>, more: Record<string, object> = {}): object =>
  object(
    { ...results, model: typed('string', 'The name of the pipeline that learned it'), version: typed('string') },
    {
      ...more,
      unknownFields: listOf(typed('string'), 'Fields that the model does not know, and that add nothing to a score'),
      degraded: object({ missingShards: listOf(typed('integer'), 'Shards whose weights were taken as zero') }),
    },
  );

const request = (noun: string): object => ({
  ...object(
    { [noun]: listOf(reference('Record')) },
    {
      context: reference('Record'),
      model: { type: 'string', description: 'The model that is to answer; the champion by default' },
      form: {
        enum: ['raw', 'base64', 'decoded'],
        description: 'Records as on the topic, their bytes in base64, or as decoded. By default their looks tell.',
      },
    },
  ),
  additionalProperties: false,
});

const id = { type: ['string', 'number'] };
const listRequest = (subject: string, more: object = {}): object => ({
  ...object(
    { [subject]: id },
    {
      count: { type: 'integer', minimum: 1, maximum: MAX_CHOSEN, default: 10 },
      exclude: listOf(id, 'Items to leave out'),
      minRatings: typed('integer', 'Leaves out items with fewer ratings'),
      ...more,
    },
  ),
  additionalProperties: false,
});
const listAnswer = (figure: string): object =>
  answer({
    known: typed('boolean', 'Whether the model has seen the user or item that was asked about'),
    items: listOf(object({ item: typed('string'), [figure]: typed('number') }), 'The best first'),
  });

const SCHEMAS = {
  Record: {
    description: 'A record as in training, with or without its label: an object, or a line of a text format',
    oneOf: [{ type: 'object', additionalProperties: true }, typed('string')],
  },
  Request: {
    description: 'The fields of the context are added to each record that lacks them. Candidates are also ranked.',
    oneOf: [request('instances'), request('candidates')],
  },
  Prediction: {
    description: 'A probability or a value; under softmax, the probability of each class',
    oneOf: [typed('number'), { type: 'object', additionalProperties: typed('number') }],
  },
  Predictions: answer(
    { predictions: listOf(reference('Prediction'), 'In the order of the request') },
    { ranking: listOf(typed('integer'), 'The indices of the candidates, the highest prediction first') },
  ),
  Explanation: object(
    {
      prediction: reference('Prediction'),
      margin: typed('number', 'The baseline plus all contributions: a logit, or the value itself'),
      baseline: typed('number'),
      contributions: listOf(
        object({
          feature: typed('string'),
          value: typed('number'),
          weight: typed('number'),
          contribution: typed('number'),
        }),
        'The largest first',
      ),
    },
    { class: typed('string', 'Under softmax, the likeliest class, which the rest is about') },
  ),
  Explanations: answer({ explanations: listOf(reference('Explanation')) }),
  RecommendRequest: listRequest('user', { includeRated: typed('boolean', 'Keeps the items that the user has rated') }),
  Recommendations: listAnswer('prediction'),
  SimilarRequest: listRequest('item'),
  Similarities: listAnswer('similarity'),
  Model: object(
    { ready: typed('boolean'), source: { enum: ['shards', 'file', 'snapshot'] } },
    {
      ...Object.fromEntries(['model', 'version', 'type', 'loss', 'format'].map((name) => [name, typed('string')])),
      examples: typed('integer'),
      missingShards: listOf(typed('integer')),
      held: typed('boolean', 'Whether a guard’s snapshot answers in place of the shards'),
      file: typed('string', 'The path of the model file'),
      ageSeconds: typed('number', 'Time since the model file was written'),
      loads: typed('integer'),
      failedLoads: typed('integer'),
      problem: typed('string', 'Why the newest file is not the one in use'),
    },
  ),
  Error: object({
    error: object(
      { code: { enum: [...REFUSAL_CODES, 'unauthorized', 'error'] }, message: typed('string') },
      { instance: typed('integer', 'The index of the record at fault'), field: typed('string') },
    ),
  }),
};

const ERRORS = {
  400: 'The request, or one of its records, is bad; or the model knows none of a record’s fields',
  401: 'The token is wrong or missing',
  413: 'The body is too large, or has too many records',
  503: 'Too many requests are under way, a shard is missing, or there is no model yet',
  504: 'The deadline has passed',
};

function scoring(operationId: string, summary: string, schema: string, body = 'Request'): object {
  const errors = Object.entries(ERRORS).map(([status, description]) => [
    status,
    { description, content: json('Error') },
  ]);
  const timeout = { name: TIMEOUT_HEADER, in: 'header', schema: typed('number'), description: 'The caller’s deadline' };
  return {
    post: {
      operationId,
      summary,
      parameters: [timeout],
      requestBody: { required: true, content: json(body) },
      responses: {
        200: { description: 'The answer', content: json(schema) },
        ...Object.fromEntries(errors),
      },
    },
  };
}

export function openApiDocument(): object {
  const version = packageVersion();
  const model = { 200: { description: 'Its name, version and state', content: json('Model') } };
  return {
    openapi: '3.1.0',
    info: { title: 'Freshet predictions', version },
    security: [{}, { token: [] }],
    paths: {
      '/v1/predict': scoring('predict', 'Score records, or rank candidates against one context', 'Predictions'),
      '/v1/explain': scoring(
        'explain',
        `Each feature’s contribution, for up to ${MAX_EXPLAINED} records`,
        'Explanations',
      ),
      '/v1/recommend': scoring(
        'recommend',
        'A user’s top items, from a ratings model',
        'Recommendations',
        'RecommendRequest',
      ),
      '/v1/similar': scoring(
        'similar',
        'The items most like one, from a ratings model',
        'Similarities',
        'SimilarRequest',
      ),
      '/v1/model': { get: { operationId: 'describeModel', summary: 'The model that answers', responses: model } },
    },
    components: { schemas: SCHEMAS, securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
  };
}
