package widepath

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
)

// bufferSize is how much of a form is in memory at a time. A longer field counts as the parameter if its
// beginning could be the parameter's.
const bufferSize = 64 << 10

// maxHead limits the headers of one part of a multipart form. It is far more than an honest client sends.
const maxHead = 4096

// MayBeForm reports whether some app would parse a request's body as a form. Rack and Caddy's FastCGI
// client do so when the request has no Content-Type.
func MayBeForm(r *http.Request) bool {
	kind := strings.ToLower(r.Header.Get("Content-Type"))
	return r.ContentLength != 0 && (kind == "" || typeIsInDoubt(r.Header) || strings.Contains(kind, "urlencoded") || strings.Contains(kind, "multipart/"))
}

// typeIsInDoubt reports whether the app may see another Content-Type than the first one here. That is so
// if there are several, or if Connection names the header, which makes a proxy drop it.
func typeIsInDoubt(h http.Header) bool {
	return len(h["Content-Type"]) > 1 || strings.Contains(strings.ToLower(strings.Join(h["Connection"], ",")), "content-type")
}

// multipartType matches a Content-Type in which every parser finds the same boundary.
var multipartType = regexp.MustCompile(`^(?i:multipart/(?:form-data|mixed|related))(?:; ?(?i:charset=[\w-]+))?` +
	`; ?boundary=(?:"([\w'()+./:=?-]+)"|([\w'()+./:=?-]+))(?:; ?(?i:charset=[\w-]+))?$`)

// InForm reports whether the body of a request for which MayBeForm is true has the parameter. It also
// returns true for a form that apps may parse in different ways: one that is compressed, or whose
// Content-Type is ambiguous.
func (q Query) InForm(h http.Header, body io.Reader) (bool, error) {
	kind, encoding := h.Get("Content-Type"), strings.Join(h["Content-Encoding"], ",")
	if typeIsInDoubt(h) || encoding != "" && !strings.EqualFold(encoding, "identity") {
		return true, nil
	}
	if !strings.Contains(strings.ToLower(kind), "multipart/") {
		return q.inPairs(body)
	}
	boundary := multipartType.FindStringSubmatch(kind)
	if boundary == nil || len(kind) > maxHead {
		return true, nil
	}
	return q.inParts(bufio.NewReaderSize(body, bufferSize), []byte("--"+boundary[1]+boundary[2]))
}

// inPairs reads an application/x-www-form-urlencoded body.
func (q Query) inPairs(body io.Reader) (bool, error) {
	pairs := bufio.NewScanner(body)
	pairs.Buffer(nil, bufferSize)
	// Each token is a pair with its separator. A token has no separator if it fills the buffer or ends the
	// body.
	pairs.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if end := bytes.IndexAny(data, separators); end >= 0 {
			return end + 1, data[:end+1], nil
		} else if len(data) == bufferSize || atEOF && len(data) > 0 {
			return len(data), data, nil
		}
		return 0, nil, nil
	})
	for inLongPair := false; pairs.Scan(); {
		token := pairs.Text()
		pair := strings.TrimRight(token, separators)
		cutShort := len(pair) == bufferSize
		if !inLongPair && (q.isPair(pair, cutShort || strings.HasSuffix(token, ";")) || cutShort && q.mayBeginName(pair)) {
			return true, nil
		}
		inLongPair = cutShort
	}
	return false, pairs.Err()
}

// mayBeginName reports whether a pair that is too long for the buffer could still turn out to have the
// parameter's name. That is so if start has no '=' yet, and after fold is a prefix of the name.
func (q Query) mayBeginName(start string) bool {
	// The last bytes may be part of an escape.
	if end := strings.LastIndexByte(start, '%'); end >= len(start)-2 {
		start = start[:end]
	}
	return !strings.Contains(start, "=") && strings.HasPrefix(q.name, fold(string(Spell(start))))
}

var (
	endOfHead  = regexp.MustCompile(`\r?\n\r?\n`)
	joinLines  = strings.NewReplacer("\r", "", "\n", "")
	splitLines = strings.NewReplacer("\r", ";", "\n", ";")
	// fieldName matches name=, name*= and name*0=, but not filename=.
	fieldName = regexp.MustCompile(`(?i)\bname[*\d]*\s*=([^;]*)`)
)

// inParts reports whether a multipart body has the parameter. Parsers differ in what must surround a
// delimiter, so every occurrence of the delimiter is treated as the start of a part.
func (q Query) inParts(body *bufio.Reader, delimiter []byte) (bool, error) {
	for {
		data, err := body.Peek(bufferSize)
		atEnd := errors.Is(err, io.EOF)
		if err != nil && !atEnd {
			return false, err
		}
		// A part that begins in the second half of the buffer is left for the next round, which will see more of
		// it.
		last := bufferSize / 2
		if atEnd {
			last = len(data)
		}
		for at := 0; ; {
			found := bytes.Index(data[at:], delimiter)
			if at += found; found < 0 || at >= last {
				break
			}
			is, head := q.isPart(data[at:], delimiter)
			if is {
				return true, nil
			}
			at += head
		}
		if atEnd {
			return false, nil
		}
		_, _ = body.Discard(last) // it has been peeked
	}
}

// isPart reports whether the part at the start of data could be the parameter. It also returns the length
// of the part's delimiter and headers.
func (q Query) isPart(data, delimiter []byte) (is bool, headLength int) {
	ends := endOfHead.FindIndex(data)
	if ends == nil {
		ends = []int{len(data), len(data)}
	}
	// PHP cuts a header line at a NUL and splits a very long line, and so could find other names and values
	// than this code does. Such a part counts as the parameter.
	head := string(data[:ends[0]])
	if len(head) > maxHead || strings.Contains(head, "\x00") {
		return true, len(head)
	}
	// A line break may fold one header onto the next line, or may start another header. Try both.
	for _, text := range []string{joinLines.Replace(head), splitLines.Replace(head)} {
		for _, match := range fieldName.FindAllStringSubmatch(text, -1) {
			// The name may be followed by more, or follow a charset, as in utf-8''name.
			name := match[1]
			is = is || q.isName(name) || q.isName(firstWord(name)) || q.isName(name[strings.LastIndexByte(name, '\'')+1:])
		}
	}
	if !is {
		return false, len(head)
	}
	value, _, whole := bytes.Cut(data[ends[1]:], append([]byte("\r\n"), delimiter...))
	encoded := strings.Contains(strings.ToLower(head), "transfer-encoding")
	return !whole || encoded || !isPlain(strings.ToLower(string(value))) || q.isValue(string(value)), len(head)
}

// firstWord returns a parameter's value without what follows its closing quote, or a space.
func firstWord(text string) string {
	text = strings.TrimLeft(text, `="' `+"\t")
	if end := strings.IndexAny(text, `"' `+"\t\v\f"); end >= 0 {
		return text[:end]
	}
	return text
}
