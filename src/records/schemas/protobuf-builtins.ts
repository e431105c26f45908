import * as wkt from '@bufbuild/protobuf/wkt';
import { descriptorText } from './protobuf-descriptor.js';

/*
 * The well-known .proto files. Confluent's serializers omit them from a schema's references, so readers must supply
 * them.
 */

const proto3 = (namespace: string, body: string): string => `syntax = "proto3"; package ${namespace}; ${body}`;

/** A message whose fields, each given as "TYPE NAME", are numbered from 1. */
function message(name: string, ...fields: string[]): string {
  const body = fields.map((field, index) => `${field} = ${index + 1};`);
  return `message ${name} { ${body.join(' ')} }`;
}

/** An enum whose values are numbered from 0. */
function enumeration(name: string, values: string): string {
  const body = values.split(/\s+/).map((value, index) => `${value} = ${index};`);
  return `enum ${name} { ${body.join(' ')} }`;
}

const GOOGLE_PROTOBUF = [
  wkt.file_google_protobuf_any,
  wkt.file_google_protobuf_api,
  wkt.file_google_protobuf_descriptor,
  wkt.file_google_protobuf_duration,
  wkt.file_google_protobuf_empty,
  wkt.file_google_protobuf_field_mask,
  wkt.file_google_protobuf_source_context,
  wkt.file_google_protobuf_struct,
  wkt.file_google_protobuf_timestamp,
  wkt.file_google_protobuf_type,
  wkt.file_google_protobuf_wrappers,
];

const GOOGLE_TYPE = [
  enumeration('CalendarPeriod', 'CALENDAR_PERIOD_UNSPECIFIED DAY WEEK FORTNIGHT MONTH QUARTER HALF YEAR'),
  enumeration('DayOfWeek', 'DAY_OF_WEEK_UNSPECIFIED MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY'),
  enumeration(
    'Month',
    'MONTH_UNSPECIFIED JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER',
  ),
  message('Color', 'float red', 'float green', 'float blue', '.google.protobuf.FloatValue alpha'),
  message('Date', 'int32 year', 'int32 month', 'int32 day'),
  `message DateTime {
    int32 year = 1; int32 month = 2; int32 day = 3; int32 hours = 4; int32 minutes = 5; int32 seconds = 6; int32 nanos = 7;
    oneof time_offset { .google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; }
  }`,
  message('TimeZone', 'string id', 'string version'),
  message('Decimal', 'string value'),
  message('Expr', 'string expression', 'string title', 'string description', 'string location'),
  message('Fraction', 'int64 numerator', 'int64 denominator'),
  message('Interval', '.google.protobuf.Timestamp start_time', '.google.protobuf.Timestamp end_time'),
  message('LatLng', 'double latitude', 'double longitude'),
  message('LocalizedText', 'string text', 'string language_code'),
  message('Money', 'string currency_code', 'int64 units', 'int32 nanos'),
  `message PhoneNumber {
    ${message('ShortCode', 'string region_code', 'string number')}
    oneof kind { string e164_number = 1; ShortCode short_code = 2; }
    string extension = 3;
  }`,
  message(
    'PostalAddress',
    'int32 revision',
    'string region_code',
    'string language_code',
    'string postal_code',
    'string sorting_code',
    'string administrative_area',
    'string locality',
    'string sublocality',
    'repeated string address_lines',
    'repeated string recipients',
    'string organization',
  ),
  message('Quaternion', 'double x', 'double y', 'double z', 'double w'),
  message('TimeOfDay', 'int32 hours', 'int32 minutes', 'int32 seconds', 'int32 nanos'),
];

const CONFLUENT = [
  message('Meta', 'string doc', 'map<string, string> params', 'repeated string tags', 'repeated Rule rules'),
  message('Rule', 'string name', 'string doc', 'string expr', 'string sql'),
];

const CONFLUENT_TYPE = [
  message('Decimal', 'bytes value', 'uint32 precision', 'int32 scale'),
  message('Variant', 'bytes metadata', 'bytes value'),
];

export interface Builtin {
  /** The full name of its first type. A schema that defines this type brings its own copy of the file. */
  firstType: string;
  text: string;
}

function builtinsOf(namespace: string, definitions: string[]): Builtin[] {
  return definitions.map((definition) => ({
    firstType: `${namespace}.${definition.split(' ')[1]}`,
    text: proto3(namespace, definition),
  }));
}

export const BUILTINS: Builtin[] = [
  ...GOOGLE_PROTOBUF.map((file) => ({ firstType: file.messages[0].typeName, text: descriptorText(file.proto) })),
  ...builtinsOf('google.type', GOOGLE_TYPE),
  ...builtinsOf('confluent', CONFLUENT),
  ...builtinsOf('confluent.type', CONFLUENT_TYPE),
];
