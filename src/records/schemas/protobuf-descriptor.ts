import { fromBinary, isFieldSet } from '@bufbuild/protobuf';
import {
  type DescriptorProto,
  Edition,
  type EnumDescriptorProto,
  type FeatureSet,
  FeatureSet_FieldPresence,
  FeatureSet_MessageEncoding,
  type FieldDescriptorProto,
  FieldDescriptorProtoSchema,
  FieldDescriptorProto_Type as FieldType,
  type FileDescriptorProto,
  FileDescriptorProtoSchema,
  FieldDescriptorProto_Label as Label,
} from '@bufbuild/protobuf/wkt';

/* Converts a compiled Protobuf file (a descriptor) to .proto text, keeping only what decoding needs. */

type Syntax = 'proto2' | 'proto3' | 'editions';

function featureOptions(features: FeatureSet | undefined): string[] {
  const options: string[] = [];
  if (features?.fieldPresence)
    options.push(`features.field_presence = ${FeatureSet_FieldPresence[features.fieldPresence]}`);
  if (features?.messageEncoding)
    options.push(`features.message_encoding = ${FeatureSet_MessageEncoding[features.messageEncoding]}`);
  return options;
}

const isInOneof = (field: FieldDescriptorProto): boolean =>
  isFieldSet(field, FieldDescriptorProtoSchema.field.oneofIndex) && !field.proto3Optional;

function labelOf(field: FieldDescriptorProto, syntax: Syntax): string {
  if (field.label === Label.REPEATED) return 'repeated';
  if (isInOneof(field) || syntax === 'editions') return '';
  if (field.label === Label.REQUIRED) return 'required';
  return syntax === 'proto2' || field.proto3Optional ? 'optional' : '';
}

function fieldText(field: FieldDescriptorProto, syntax: Syntax): string {
  const options = featureOptions(field.options?.features);
  if (field.type === FieldType.GROUP) options.push('features.message_encoding = DELIMITED');
  const type = field.typeName || FieldType[field.type].toLowerCase();
  const suffix = options.length > 0 ? ` [${options.join(', ')}]` : '';
  return `${labelOf(field, syntax)} ${type} ${field.name} = ${field.number}${suffix};`;
}

function enumText({ name, value }: EnumDescriptorProto): string {
  const body = value.map((member) => `${member.name} = ${member.number};`);
  return `enum ${name} { ${body.join(' ')} }`;
}

const extensionText = (field: FieldDescriptorProto, syntax: Syntax): string =>
  `extend ${field.extendee} { ${fieldText(field, syntax)} }`;

function messageText(message: DescriptorProto, syntax: Syntax): string {
  const lines = message.options?.mapEntry ? ['option map_entry = true;'] : [];
  for (const field of message.field) {
    if (!isInOneof(field)) {
      lines.push(fieldText(field, syntax));
      continue;
    }
    const members = message.field.filter((other) => isInOneof(other) && other.oneofIndex === field.oneofIndex);
    if (field !== members[0]) continue;
    const body = members.map((member) => fieldText(member, syntax)).join(' ');
    lines.push(`oneof ${message.oneofDecl[field.oneofIndex].name} { ${body} }`);
  }
  lines.push(
    ...message.nestedType.map((nested) => messageText(nested, syntax)),
    ...message.enumType.map(enumText),
    ...message.extension.map((field) => extensionText(field, syntax)),
  );
  return `message ${message.name} {\n${lines.join('\n')}\n}`;
}

export function descriptorText(file: FileDescriptorProto): string {
  const syntax = (file.syntax || 'proto2') as Syntax;
  return [
    syntax === 'editions' ? `edition = "${Edition[file.edition]?.replace('EDITION_', '')}";` : `syntax = "${syntax}";`,
    file.package && `package ${file.package};`,
    ...file.dependency.map((name) => `import ${JSON.stringify(name)};`),
    ...featureOptions(file.options?.features).map((option) => `option ${option};`),
    ...file.messageType.map((message) => messageText(message, syntax)),
    ...file.enumType.map(enumText),
    ...file.extension.map((field) => extensionText(field, syntax)),
  ].join('\n');
}

/**
 * Returns a registered schema as .proto text. Confluent's Python and .NET serializers register a descriptor in base64,
 * and some registries return it unchanged.
 */
export function registeredText(schema: string): string {
  if (!/^[A-Za-z0-9+/]+={0,2}$/.test(schema.trim())) return schema;
  return descriptorText(fromBinary(FileDescriptorProtoSchema, Buffer.from(schema, 'base64')));
}
