package human

// SplitList cuts a list at its commas, but not at those inside the braces or brackets of JSON.
// If one is never closed, whole is false, and the last item runs to the end.
func SplitList(list string) (items []string, whole bool) {
	start, depth, quoted := 0, 0, false
	for i := 0; i < len(list); i++ {
		switch c := list[i]; {
		case quoted && c == '\\':
			i++
		case c == '"' && depth > 0:
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth = max(0, depth-1)
		case c == ',' && depth == 0:
			items, start = append(items, list[start:i]), i+1
		}
	}
	return append(items, list[start:]), depth == 0
}
