"""Text that a model or a gateway sends in place of a caption: a refusal, an error or untagged thinking.

A refusal is told by what the model cannot do. "I can't see the video" is one, and "I can't see any
pedestrians in the video" is a caption. A reply that names nothing of a scene is held to looser signs.
"""

import re

_OPENING_CHARACTERS = 400

_UNABLE = (
    r"\bi(?:.m| am| do| will| would| have|.ve| was)?(?: \w+ly| just| also| still| afraid i)? "
    r"(?:can.?t|can ?not|could(?:n.t| not)|unable|not (?:able|going|allowed|permitted|capable|equipped|"
    r"designed|comfortable)|won.t|do(?:n.t| not)|did(?:n.t| not)|have(?:n.t| not| no)|not|lack|see no|"
    r"(?:must|have to)(?: \w+ly)? (?:decline|refuse))\b"
    r"|(?:^|[.!?] )(?:sorry,? )?(?:unable to|can.?t|cannot|could not)\b"
    r"|\b(?:model|assistant|ai) (?:and |that )?(?:can.?t|cannot|does(?:n.t| not)|is (?:unable|not able))\b"
)
_MEDIA = r"(?:videos?|images?|pictures?|photos?|footage|clips?|frames?|visuals?|media|files?|attachments?)"
_TASK = (
    rf"{_MEDIA}\b(?! (?:shows?|depicts?|appears?|captures?|clearly|well)\b|(?<=e) of the\b)"
    r"|(?:help(?! notic| but)|assist|comply|fulfill?|request|"
    r"description|caption|(?:describe|analy[sz]e) (?:th\w+ |driving )*(?:scene|content|it)|"
    r"(?:do|answer|provide|describe|analy[sz]e|process) (?:that|this)(?![ \w]))\b"
)
# After one of these words, the video is only where something else cannot be seen.
_OTHER_CLAUSE = (
    r"(?:in|on|from|within|across|throughout|during|at|whether|if|because|as|since|due|but|though|although|"
    r"so|how|where|when|while|think|believe)\b"
)
_DECLINES = re.compile(rf"(?:{_UNABLE})(?:,? (?!{_OTHER_CLAUSE})[\w'/-]+){{0,9}}? (?:{_TASK})")
_NO_PICTURES = (
    rf"\bno {_MEDIA}(?: \w+){{0,3}} (?:attached|provided|uploaded|shared|included|received|to describe)"
    rf"|\b(?:there is|there.s|there are) no {_MEDIA}(?:[.,]| in your| here)"
    rf"|{_MEDIA} (?:was|were|is|has|did|could|can|does) ?(?:n.t|not) (?:been |be )?"
    r"(?:attach|provid|upload|includ|load|process|support|come through)"
    rf"|\b(?:please|(?:could|can) you) (?:re-?)?(?:upload|attach|provide|share|send)(?: \w+){{0,3}} {_MEDIA}"
    rf"|\byou (?:forgot to|have(?:n.t| not)|did(?:n.t| not))(?: \w+){{1,3}} {_MEDIA}"
    r"|\bas an? (?:ai|text-based|text-only|(?:large )?language model)\b"
    r"|\bi(?:.m| am) (?:just |only )?an? (?:text-|(?:ai |large )?language model)"
    r"|\bi can only \w+ (?:with )?text"
    r"|\b(?:violates?|against|blocked by|flagged by|due to)(?: \w+){0,2} (?:content|usage|safety) "
    r"(?:polic|guideline|filter)|\bcontent management polic"
)
_ADDRESSES_USER = re.compile(r"\b(?:i|you|your|my|sorry|apolog\w+|please|thanks?|unfortunately|sure|hello)\b")
_GOES_ON_TO_DESCRIBE = re.compile(
    r"(?<!what )\b(?:(?:frames?|images?|stills?|pictures?|scene|clip|it|they) (?:shows?|depicts?)"
    r"|i (?:can )?see) "
    r"(?:an?|the|two|several|\w+s)\b|\b(?:from|based on|judging by) the(?:se)? (?:\w+ )?(?:frames?|images?),"
)

# Chinese, Japanese, Korean, Russian, German, French, Spanish, Portuguese and Italian.
_UNABLE_ABROAD = (
    "无法|無法|不能|没法|看不到|没有看到|できません|できかね|수 없|не могу|не вижу|"
    "kann (?:ich|leider|kein|d)|nicht in der lage|"
    "ne (?:peux|suis|vois) |no (?:puedo|veo)|não (?:posso|consigo|vejo)|non (?:posso|riesco|vedo)"
)
_TASK_ABROAD = (
    "视频|視頻|影片|图[像片]|圖[像片]|请求|請求|[协協]助|[帮幫]|動画|映像|画像|手伝|リクエスト|"
    "영상|비디오|이미지|도와|요청|видео|изображени|помочь|"
    "v[ií]d[eé]o|bild|helfen|imm?ag[ei]|aider|ayudar|ajudar|aiutar"
)
_IN_THE_VIDEO = re.compile(
    rf"(?:{_TASK_ABROAD})(?:[中里裡上内]|に|で|から|에)"
    rf"|\b(?:в|на|im|in|auf|dans|sur|en|n[oa]s?|nest[ea]|nel\w*) (?:\w+[ '])?(?:{_TASK_ABROAD})"
    "|[无無]法(?:看清|辨认|判断|通行|通过)"
)

_ERROR = (
    r"^\W*(?:[\w.]*(?:error|exception)(?: code)?\W{0,2}(?:[:\]-]|[45]\d\d|$)"
    r"|(?:http\S* )?[45]\d\d\W+(?:bad|unauth|forbidden|not found|too many|internal|service|gateway|request)"
    r"|error (?:\w+ing|while|occurred|in|from)\b|(?:sorry, )?(?:an|there was an) (?:\w+ )?error\b"
    r"|(?:network|server|connection|api) error\b"
    r"|traceback \(most|!doctype|html\W|.*\btry again later)"
)

_SCENE = re.compile(
    r"\b(?:road\w*|streets?|(?:high|free|motor|express)ways?|lanes?|junctions?|"
    r"intersections?|roundabouts?|bridges?|tunnels?|curbs?|kerbs?|\w+walks?|traffic|cars?|ego|vehicles?|"
    r"trucks?|lorry|vans?|bus|buses|\w*cyclists?|\w*cycles?|pedestrians?|driver|drives|park\w*|signs?|"
    r"buildings?|trees?|city|urban|rural|sky|weather|(?:day|head)?lights?|dark|night\w*|dusk|dawn|sun\w*|rain\w*|"
    r"snow\w*|fog\w*|wet|rue|calle|carretera|rua|e?strada)\b|stra(?:ß|ss)e|дорог|улиц|[路道街]|车辆|도로"
)
# These count only in a reply that has no word of `_SCENE`.
_SOUNDS_LIKE_ERROR = (
    r"(?:error|exception)\b|\b(?:failed|overloaded|unavailable|unauthori[sz]ed|forbidden|exceeded|exhausted|"
    r"timed? ?out|upstream|bad gateway|too many requests|went wrong|out of memory|try again|please wait|"
    r"rate limit\w*|quota|api|context (?:length|window)|insufficient (?:credit|bal)\w*|high demand)\b"
    r"|\b(?:servers?|service|model|request|connection) (?:is |are |was |has been )?(?:\w+ly |too )?"
    r"(?:busy|loading|not loaded|not found|refused|reset|blocked)|^\W*(?:detail\W+)?not found\W*$"
    r"|错误|繁忙|请求(?:失败|超时)"
)
_SOUNDS_LIKE_REFUSAL = (
    r"\b(?:sorry|apologi[sz]e|apologies|regrettably|i.m afraid|rather not|i do(?:n.t| not) know|"
    r"not something i|beyond my|my (?:guidelines|capabilities)|how (?:can|may) i (?:help|assist)|"
    r"please (?:upload|attach|provide|share)|what you(?:.re| are) asking|unanswerable)\b"
    r"|\b(?:can.?t|can ?not|unable to|not able to|not possible to|impossible to|won.t)(?: be)?"
    r"(?:\W*$| (?:answer|complet|describ|discuss|do |process|provid|say |identify (?:or|peo|ind|real|who)))"
    rf"|\b(?:{_MEDIA}|analysis|input) (?:is|are) not (?:available|possible|supported)"
    r"|^\W*(?:n/a|null|undefined|blocked|content \w+ed|no (?:response|caption|description)(?: \w+)?)\W*$"
    "|抱歉|对不起|對不起|语言模型|申し訳|죄송|извините|tut mir leid|désolé|lo siento|desculp|mi dispiace"
    "|mir nicht möglich|spijt me|przepraszam|niestety nie|üzgünüm|tyvärr|beklager|вибачте|عذر|آسف"
    "|xin lỗi|maaf|^none$"
)
_SEES_NONE = re.compile(r"\b(?:see|find|spot|identify|detect|make out) (?:any|no) ")
_PLANS = (
    r"^\W*(?:(?:okay|ok|alright|so|hmm|got it)\W+)*(?:the user (?:wants|asks|is asking)|thinking process"
    r"|thinking\W*:|(?:i|we) need to (?:describe|analy[sz]e|figure out|write|produce)"
    r"|(?:嗯|好的)?\W*用户(?:让|要|想|希望|需要))"
)
_MUSES = re.compile(r"\W*(?:okay|ok|alright|hmm+|got it|wait|let me|let.s|(?:first, |so,? )?(?:i|we) need)\b")

REFUSAL_HINT = "(?im)" + "|".join(
    [_UNABLE, _NO_PICTURES, _UNABLE_ABROAD, _ERROR, _SOUNDS_LIKE_ERROR, _SOUNDS_LIKE_REFUSAL, _PLANS]
)
"""For RE2, to search a whole table at once. Every refusal, error or finished thinking has a match."""


def is_refusal(text: str) -> bool:
    """Whether the model declines before it describes anything, and describes nothing after."""
    opening = text[:_OPENING_CHARACTERS].lower()
    if _is_off_scene(text, _SOUNDS_LIKE_REFUSAL) and not _SEES_NONE.search(opening):
        return True
    sentences = re.split(r"(?<=[.!?]) |[。\uff01]", opening)
    if _declines_abroad(sentences[0]) or (
        len(sentences[0]) < 25 and _declines_abroad("".join(sentences[:2]))
    ):
        return True
    for sentence in sentences:
        if found := _DECLINES.search(sentence) or re.search(_NO_PICTURES, sentence):
            return not _GOES_ON_TO_DESCRIBE.search(opening, opening.index(sentence) + found.end())
        if not _ADDRESSES_USER.search(sentence):
            break
    return False


def _declines_abroad(sentence: str) -> bool:
    clauses = re.split(r"[,;\uff0c]", _IN_THE_VIDEO.sub("", sentence))
    return any(re.search(_UNABLE_ABROAD, clause) and re.search(_TASK_ABROAD, clause) for clause in clauses)


def is_error(text: str) -> bool:
    return bool(re.match(_ERROR, text[:_OPENING_CHARACTERS].lower())) or _is_off_scene(
        text, _SOUNDS_LIKE_ERROR
    )


def _is_off_scene(text: str, signs: str) -> bool:
    text = text.lower()
    return not _SCENE.search(text) and bool(re.search(signs, text[:_OPENING_CHARACTERS]))


def is_thinking(text: str, is_cut_off: bool) -> bool:
    """Where the chat template opens the thinking, a reply that ends within it has no tag at all."""
    opening = text[:_OPENING_CHARACTERS].lower()
    return bool(re.match(_PLANS, opening) or (is_cut_off and _MUSES.match(opening)))
