// Package spb has the numbers of the Sparkplug B payload schema, and reads and writes its fields.
//
// No generated code is used: it would allocate several objects for every metric.
package spb

// Namespace is the first level of every topic.
const Namespace = "spBv1.0"

// The field numbers of each message.
const (
	PayloadTimestamp = 1 + iota
	PayloadMetrics
	PayloadSeq
	PayloadUUID
	PayloadBody
)

const (
	MetricName = 1 + iota
	MetricAlias
	MetricTimestamp
	MetricDatatype
	MetricIsHistorical
	MetricIsTransient
	MetricIsNull
	MetricMetadata
	MetricProperties
	// MetricValue plus a Carrier is the field of a metric's value.
	MetricValue = MetricProperties
)

const (
	PropertyKeys   = 1
	PropertyValues = 2
	PropertyIsNull = 2
	// PropertyValue plus a Carrier is the field of a property's value.
	PropertyValue = 2

	DataSetColumns = 2
	DataSetTypes   = 3
	DataSetRows    = 4
	// RowElements are messages in which a Carrier is itself the field of the value.
	RowElements = 1

	TemplateIsDefinition = 5
)

// A Carrier is one of the fields that can hold a value. Metrics, properties and cells have them in this order.
type Carrier uint8

const (
	NoValue Carrier = iota
	IntValue
	LongValue
	FloatValue
	DoubleValue
	BooleanValue
	StringValue
	BytesValue
	DataSetValue
	TemplateValue
)

// A Type is a data type.
type Type uint8

const (
	Unknown Type = iota
	Int8
	Int16
	Int32
	Int64
	UInt8
	UInt16
	UInt32
	UInt64
	Float
	Double
	Boolean
	String
	DateTime
	Text
	UUID
	DataSet
	Bytes
	File
	Template
	PropertySet
	PropertySetList
	Int8Array
	Int16Array
	Int32Array
	Int64Array
	UInt8Array
	UInt16Array
	UInt32Array
	UInt64Array
	FloatArray
	DoubleArray
	BooleanArray
	StringArray
	DateTimeArray
	// Other stands for every higher number.
	Other
)

// TypeOf returns the type with this number.
func TypeOf(number uint64) Type { return Type(min(number, uint64(Other))) }
