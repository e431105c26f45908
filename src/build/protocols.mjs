// Generates TypeScript for each internal .proto file, into a generated/ folder beside it.
import { execFileSync } from 'node:child_process';
import { dirname } from 'node:path';
import { globSync } from 'tinyglobby';

const OPTIONS = [
  'outputServices=false',
  'importSuffix=.js',
  'outputJsonMethods=false',
  'outputPartialMethods=false',
  'stringEnums=true',
  'enumsAsLiterals=true',
  'exportCommonSymbols=false',
  'annotateFilesWithVersion=false',
  'comments=false',
];

// The public predictor.proto is loaded at run time, so that reflection can serve it.
for (const folder of new Set(globSync(['src/**/*.proto', '!src/serving/predictor.proto']).map(dirname))) {
  const plugin = { local: 'node_modules/.bin/protoc-gen-ts_proto', out: `${folder}/generated`, opt: OPTIONS };
  const template = JSON.stringify({ version: 'v2', plugins: [plugin] });
  execFileSync('node_modules/.bin/buf', ['generate', '--template', template, folder], { stdio: 'inherit' });
}
