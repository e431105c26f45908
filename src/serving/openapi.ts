import * as z from 'zod';
import { packageVersion } from '../base/package-files.js';
import { TIMEOUT_HEADER } from './http-request.js';
import { errorResponse, modelDescription, namedSchemas, PREDICTION_ROUTES } from './route-schemas.js';

const ERRORS = {
  400: 'The request, or one of its records, is bad; or the model knows none of a record’s fields',
  401: 'The token is wrong or missing',
  413: 'The body is too large, or has too many records',
  503: 'Too many requests are under way, a shard is missing, or there is no model yet',
  504: 'The deadline has passed',
};

const uri = (id: string | undefined): string => `#/components/schemas/${id}`;

function jsonContent(schema: z.ZodType): object {
  return { 'application/json': { schema: { $ref: uri(namedSchemas.get(schema)?.id) } } };
}

function componentSchemas(): object {
  const { schemas } = z.toJSONSchema(namedSchemas, {
    uri,
    io: 'input',
    // zod bounds every integer by the safe range of JavaScript, which is no part of the API.
    override({ jsonSchema }) {
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
    },
  });
  // Inside an OpenAPI document, a schema is not a document of its own.
  return Object.fromEntries(Object.entries(schemas).map(([id, { $id, $schema, ...schema }]) => [id, schema]));
}

/** Generates the body of `/openapi.json` from the route schemas. */
export function openApiDocument(): object {
  const parameters = [
    { name: TIMEOUT_HEADER, in: 'header', schema: { type: 'number' }, description: 'The caller’s deadline' },
  ];
  const errors = Object.fromEntries(
    Object.entries(ERRORS).map(([status, description]) => [
      status,
      { description, content: jsonContent(errorResponse) },
    ]),
  );
  const paths: Record<string, object> = {};
  for (const [operationId, { summary, request, response }] of Object.entries(PREDICTION_ROUTES)) {
    const requestBody = { required: true, content: jsonContent(request) };
    const responses = { 200: { description: 'The answer', content: jsonContent(response) }, ...errors };
    paths[`/v1/${operationId}`] = { post: { operationId, summary, parameters, requestBody, responses } };
  }
  const model = { description: 'The model’s name, version and state', content: jsonContent(modelDescription) };
  paths['/v1/model'] = {
    get: { operationId: 'describeModel', summary: 'The model that answers', responses: { 200: model } },
  };
  return {
    openapi: '3.1.0',
    info: { title: 'Freshet predictions', version: packageVersion() },
    security: [{}, { token: [] }],
    paths,
    components: { schemas: componentSchemas(), securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
  };
}
