package collection

import (
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// Tx is the part of the keyspace's transaction that collections need. All but
// the last two methods are those of [backend.Tx].
type Tx interface {
	Now() int64
	Wall() int64
	Admit(key []byte, kind backend.Kind, d backend.Durability) error
	Scratch() []byte

	// Object returns the value of key, and its collection if it holds one.
	Object(key []byte) (Object, backend.Value)

	// Patch applies and journals an effect. It creates the collection if the key
	// is missing, and deletes the key if the collection is left empty.
	Patch(key []byte, kind backend.Kind, effect []byte)
}

// Collection is what the five types share. Kind and Len work on a nil pointer.
type Collection interface {
	Object
	Kind() backend.Kind
	Len() int
}

// Load returns the collection under key, nil if the key is missing, or
// [core.ErrWrongType].
func Load[T Collection](tx Tx, key []byte) (T, error) {
	object, value := tx.Object(key)
	loaded, ok := object.(T)
	if !ok && value.Kind != backend.None {
		return loaded, core.ErrWrongType
	}
	return loaded, nil
}

// Grow applies an effect that may need memory to what was loaded from key, and
// returns how much longer that became. An empty effect writes nothing.
func Grow[T Collection](tx Tx, key []byte, loaded T, effect Effect) (int, error) {
	before := loaded.Len()
	if err := patch(tx, key, loaded.Kind(), loaded.Kind(), effect); err != nil {
		return 0, err
	}
	if before == 0 {
		object, _ := tx.Object(key)
		loaded, _ = object.(T)
	}
	return loaded.Len() - before, nil
}

// Shrink applies an effect that must work even when memory is full, and returns
// how much shorter the collection became. An empty effect writes nothing.
func Shrink(tx Tx, key []byte, loaded Collection, effect Effect) (int, error) {
	before := loaded.Len()
	err := patch(tx, key, loaded.Kind(), backend.None, effect)
	return before - loaded.Len(), err
}

func patch(tx Tx, key []byte, kind, adds backend.Kind, effect Effect) error {
	if len(effect) == 0 {
		return nil
	}
	if err := tx.Admit(key, adds, backend.Synced); err != nil {
		return err
	}
	tx.Patch(key, kind, effect)
	return nil
}
