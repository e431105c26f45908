// The events of events.mjs in topics, one to a record: as JSON, as bare Avro and as bare Protobuf.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import avro from 'avsc';
import kafkajs from 'kafkajs';
import protobuf from 'protobufjs';
import { events } from './events.mjs';
import { progress } from './measure.mjs';

const PARTITIONS = 4;
/** One partition gets this many records at a time, which stays under the broker's limit for a batch. */
const RECORDS_A_SEND = 1000;

const avroRecord = (name, fields) => ({
  type: 'record',
  name,
  fields: Object.entries(fields).map(([field, type]) => ({
    name: field,
    type,
    ...(Array.isArray(type) && { default: null }),
  })),
});

const AVRO_SCHEMA = avroRecord('Event', {
  ts: { type: 'long', logicalType: 'timestamp-millis' },
  session: 'string',
  user: avroRecord('User', { id: 'string', age: ['null', 'int'], country: 'string', city: 'string', visits: 'int' }),
  device: avroRecord('Device', { os: 'string', version: 'string', mobile: 'boolean' }),
  page: avroRecord('Page', { path: 'string', referrer: ['null', 'string'], position: 'int', dwell: 'double' }),
  item: avroRecord('Item', { id: 'int', section: 'string', price: 'double', score: 'double' }),
  tags: { type: 'array', items: 'string' },
  label: 'int',
});

const PROTOBUF_SCHEMA = `syntax = "proto3";
import "google/protobuf/timestamp.proto";
message Event {
  google.protobuf.Timestamp ts = 1;
  string session = 2;
  User user = 3;
  Device device = 4;
  Page page = 5;
  Item item = 6;
  repeated string tags = 7;
  int32 label = 8;
}
message User { string id = 1; optional int32 age = 2; string country = 3; string city = 4; int32 visits = 5; }
message Device { string os = 1; string version = 2; bool mobile = 3; }
message Page { string path = 1; optional string referrer = 2; int32 position = 3; double dwell = 4; }
message Item { int32 id = 1; string section = 2; double price = 3; double score = 4; }
`;

/** Each returns a function that encodes an event, and the pipeline's `input` settings for reading it. */
const ENCODINGS = {
  json: () => ({ encode: JSON.stringify, input: {} }),

  avro(folder) {
    const schema = join(folder, 'event.avsc');
    writeFileSync(schema, JSON.stringify(AVRO_SCHEMA));
    const type = avro.Type.forSchema(AVRO_SCHEMA);
    return { encode: (event) => type.toBuffer({ ...event, ts: Date.parse(event.ts) }), input: { schema } };
  },

  protobuf(folder) {
    const schema = join(folder, 'event.proto');
    writeFileSync(schema, PROTOBUF_SCHEMA);
    const type = protobuf.loadSync(schema).lookupType('Event');
    function encode(event) {
      const milliseconds = Date.parse(event.ts);
      const ts = { seconds: Math.floor(milliseconds / 1000), nanos: 1e6 * (milliseconds % 1000) };
      return type.encode({ ...event, ts }).finish();
    }
    return { encode, input: { schema } };
  },
};

/** Creates the topic `events-FORMAT`, and returns its name and the `input` settings that read it. */
export async function produceEvents(folder, address, format, rows) {
  const topic = `events-${format}`;
  const { encode, input } = ENCODINGS[format](folder);
  progress(`producing ${rows.toLocaleString('en')} records to ${topic}`);
  const client = new kafkajs.Kafka({ brokers: [address], logLevel: kafkajs.logLevel.NOTHING });
  const admin = client.admin();
  const producer = client.producer();
  try {
    await Promise.all([admin.connect(), producer.connect()]);
    await admin.createTopics({ topics: [{ topic, numPartitions: PARTITIONS }] });
    let messages = [];
    let index = 0;
    for (const event of events(rows)) {
      messages.push({ value: encode(event), partition: Math.floor(index / RECORDS_A_SEND) % PARTITIONS });
      index++;
      if (messages.length < RECORDS_A_SEND && index < rows) continue;
      await producer.send({ topic, messages });
      messages = [];
    }
  } finally {
    await Promise.all([admin.disconnect(), producer.disconnect()]);
  }
  return { topic, input };
}
