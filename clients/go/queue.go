package tenure

import "container/list"

// A queue holds each candidacy at most once, in order. All operations take constant time.
type queue struct {
	order list.List
	index map[*candidacy]*list.Element
}

func (q *queue) empty() bool { return q.order.Len() == 0 }

func (q *queue) push(c *candidacy) {
	if q.index == nil {
		q.index = map[*candidacy]*list.Element{}
	}
	if q.index[c] == nil {
		q.index[c] = q.order.PushBack(c)
	}
}

func (q *queue) pop() *candidacy {
	c := q.order.Front().Value.(*candidacy)
	q.remove(c)
	return c
}

func (q *queue) remove(c *candidacy) {
	if element := q.index[c]; element != nil {
		q.order.Remove(element)
		delete(q.index, c)
	}
}
