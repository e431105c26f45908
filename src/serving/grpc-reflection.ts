import type { PackageDefinition } from '@grpc/proto-loader';
import { ReflectionService } from '@grpc/reflection';
import descriptor from 'protobufjs/ext/descriptor/index.js';

interface Message {
  name: string;
  field: { name: string; typeName?: string }[];
  nestedType: (Message & { options?: { mapEntry?: boolean } })[];
}

/** protobufjs names the entries of a map `fields` "Fields". The standard says "FieldsEntry", and grpcurl requires that name. */
function nameMapEntries(message: Message): void {
  for (const nested of message.nestedType) {
    nameMapEntries(nested);
    if (!nested.options?.mapEntry || nested.name.endsWith('Entry')) continue;
    for (const field of message.field) if (field.typeName === nested.name) field.typeName += 'Entry';
    nested.name += 'Entry';
  }
}

function withStandardMapEntries(bytes: Buffer): Uint8Array {
  const file = descriptor.FileDescriptorProto.decode(bytes);
  for (const message of (file as unknown as { messageType: Message[] }).messageType) nameMapEntries(message);
  return descriptor.FileDescriptorProto.encode(file).finish();
}

export function reflectionOf(definition: PackageDefinition): ReflectionService {
  const files = Object.values(definition).flatMap((part) => (part.fileDescriptorProtos ?? []) as Buffer[]);
  const all = { fileDescriptorProtos: [...new Set(files)].map(withStandardMapEntries) };
  return new ReflectionService({ all } as unknown as PackageDefinition);
}
