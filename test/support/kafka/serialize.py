"""Produces the JSON Lines on standard input with confluent-kafka's own serializers, which also register the schemas.

Usage: serialize.py BROKERS REGISTRY DESCRIPTORS prefix|header FORMAT=TOPIC...
DESCRIPTORS is fixtures/registry, compiled into a FileDescriptorSet.
"""
import base64
import json
import sys
from datetime import datetime
from decimal import Decimal

from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer, prefix_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

brokers, url, descriptors, id_place, *targets = sys.argv[1:]
registry = SchemaRegistryClient({'url': url})
id_serializer = header_schema_id_serializer if id_place == 'header' else prefix_schema_id_serializer
settings = {'schema.id.serializer': id_serializer, 'subject.name.strategy.type': 'TOPIC'}


def record(name, **fields):
    return {'type': 'record', 'name': name, 'fields': [{'name': key, 'type': value} for key, value in fields.items()]}


def avro():
    optional = ['null', 'string']
    schema = record(
        'Order',
        click='int',
        user=record('User', city='string', saw={'type': 'map', 'values': 'boolean'}),
        attrs={'type': 'map', 'values': 'string'},
        price=record('Money', currency_code='string', units='long', nanos='int'),
        day={'type': 'enum', 'name': 'Day', 'symbols': ['MONDAY', 'FRIDAY']},
        tax={'type': 'bytes', 'logicalType': 'decimal', 'precision': 6, 'scale': 2},
        seen={'type': 'long', 'logicalType': 'timestamp-millis'},
        coupon=optional,
        card=optional,
        wallet=optional,
    )
    serializer = AvroSerializer(registry, json.dumps(schema), conf=settings)
    return serializer, lambda row: {**row, 'tax': Decimal(str(row['tax'])), 'seen': datetime.fromisoformat(row['seen'])}


def protobuf():
    pool = descriptor_pool.DescriptorPool()
    with open(descriptors, 'rb') as file:
        for one in descriptor_pb2.FileDescriptorSet.FromString(file.read()).file:
            pool.Add(one)
    order = message_factory.GetMessageClass(pool.FindMessageTypeByName('shop.Event.Order'))

    def message(row):
        cents = round(row['tax'] * 100).to_bytes(3, 'big', signed=True)
        return json_format.ParseDict({**row, 'tax': {'value': base64.b64encode(cents).decode(), 'scale': 2}}, order())

    return ProtobufSerializer(order, registry, settings), message


def json_schema():
    schema = {'$schema': 'http://json-schema.org/draft-07/schema#', 'title': 'Order', 'type': 'object'}
    return JSONSerializer(json.dumps(schema), registry, conf=settings), lambda row: row


rows = [json.loads(line) for line in sys.stdin]
producer = Producer({'bootstrap.servers': brokers, 'compression.type': 'lz4'})
for target in targets:
    name, topic = target.split('=')
    serializer, convert = {'avro': avro, 'protobuf': protobuf, 'json': json_schema}[name]()
    for row in rows:
        headers = [('trace', b'abc')]
        value = serializer(convert(row), SerializationContext(topic, MessageField.VALUE, headers))
        producer.produce(topic, value, headers=headers)
if producer.flush(60) > 0:
    sys.exit('Some records were not delivered')
