version: v2
plugins:
  - local: node_modules/.bin/protoc-gen-ts_proto
    out: src/rpc/generated
    opt:
      - outputServices=false
      - importSuffix=.js
      - outputJsonMethods=false
      - outputPartialMethods=false
      - stringEnums=true
      - enumsAsLiterals=true
      - exportCommonSymbols=false
      - annotateFilesWithVersion=false
      - comments=false
