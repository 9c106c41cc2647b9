// Package ties has only tests. They check the ties to upstream that the compiler
// cannot check, so that an upgrade which breaks one of them fails a test:
//
//   - Each go:linkname directive must name something that upstream still declares
//     with the same type.
//   - Each upstream function that we repeat or rely on must be unchanged since
//     our code was last compared with it.
//
// The tests parse upstream's source and import none of it, so they run even when
// the rest of the module does not compile after an upgrade.
package ties
