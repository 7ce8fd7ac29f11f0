// Which captions match, and where. Python has already marked negations and found the tags.
const LONGEST_GAP = 3;

class CaptionSearch {
  constructor(index, captions) {
    this.captions = captions;
    this.negativeWords = new Set(index.negative_words);
    this.parser = new QueryParser(index);
    this.parsed = index.text.map((text) => ({
      words: text.replace(/(^| )!(?=\S)/g, "$1").split(" "),
      isAbsent: text.split(" ").map((word) => word.length > 1 && word[0] === "!"),
    }));
    for (const tag of index.tags) tag.rows = new Set(tag.rows);
  }

  /** A domain's keyword as a clause. "no vehicles" asks for captions that negate vehicles, however they put it. */
  parseKeyword(keyword) {
    const words = this.parser.splitWords(keyword);
    const isNegated = words.length > 1 && ["no", "not"].includes(words[0]);
    return { choices: [{ ...this.parser.literal(words.slice(isNegated ? 1 : 0), true), isNegated }], isExcluded: false };
  }

  matches(clip, clauses) {
    const has = (choice) => (choice.rows ? choice.rows.has(clip) : this.findSpans(clip, choice).length > 0);
    // A clip without a caption is not known to lack anything.
    if (clauses.length && clauses.every(({ isExcluded }) => isExcluded) && !/\p{L}/u.test(this.captions[clip])) return false;
    return clauses.every(({ choices, isExcluded }) => choices.some(has) !== isExcluded);
  }

  /** `[start, end]` in the caption's words, for each of the choice's phrases that it affirms. */
  findSpans(clip, { synonyms = [], phrases, exceptions = [], isNegated = false }) {
    const { words, isAbsent } = this.parsed[clip];
    const affirmed = [...synonyms, ...phrases].flatMap((places) => {
      // A phrase such as "no traffic" holds its own negation.
      const isNegative = () => places.flat().some((word) => this.negativeWords.has(word));
      return findPhrase(words, places).filter((span) => isAbsent.slice(...span).includes(true) === isNegated || isNegative());
    });
    const excepted = exceptions.flatMap((places) => findPhrase(words, places));
    return affirmed.filter(([start, end]) => !excepted.some(([from, to]) =>
      from < end && to > start && !(start <= from && to <= end && to - from < end - start)));
  }

  /** `[start, end]` in the caption's characters of the words that match, in order. */
  findHighlights(clip, clauses) {
    const choices = clauses.flatMap(({ choices, isExcluded }) => (isExcluded ? [] : choices));
    const spans = choices.filter(({ rows }) => rows?.has(clip) ?? true).flatMap((choice) => this.findSpans(clip, choice));
    if (!spans.length) return [];
    const written = [...this.captions[clip].matchAll(TOKEN)].flatMap(({ 0: token, index }) =>
      this.parser.splitWords(token).map((word) => ({ word, range: [index, index + token.length] })));
    // The index has the same words in the same order, with punctuation and the "is" of colons between them.
    const ranges = new Set();
    let next = 0;
    this.parsed[clip].words.forEach((word, at) => {
      const ahead = written.slice(next, next + (word === "is" || word === "," ? 1 : 4)).findIndex((each) => each.word === word);
      next += ahead + 1;
      if (ahead >= 0 && spans.some(([start, end]) => start <= at && at < end)) ranges.add(written[next - 1].range);
    });
    return [...ranges].filter(([start], at, all) => start !== all[at - 1]?.[0]);
  }
}

/** An empty place is a gap, which is as short as it can be and stays within its sentence. */
function findPhrase(words, places) {
  const spans = [];
  for (let start = 0; start < words.length; start++) {
    let at = start;
    const holds = places.every((place, number) => {
      if (place.length) return place.includes(words[at++]);
      for (const last = at + LONGEST_GAP; at < last && !places[number + 1].includes(words[at]); at++) {
        if (words[at] === ".") return false;
      }
      return true;
    });
    if (holds) spans.push([start, at]);
  }
  return spans;
}
