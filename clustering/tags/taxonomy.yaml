# The built-in tags, by group. docs/finding.md describes the format.
#   synonyms  other names of the tag: a search for one is a search for the tag
#   phrases   kinds of it and evidence of it: a search for one finds only that phrase
#   except    where those words mean something else; ~ stands for any of them
# A word also matches its plural, | separates alternatives, and * stands for up to three words.

# In a phrase, $road stands for any word of that list.
word_lists:
  road: road, roadway, street, highway, carriageway, motorway, freeway, avenue, boulevard
  surface: asphalt, tarmac, blacktop, pavement, surface
  vehicle: car, vehicle, truck, lorry, bus, van, suv, sedan, saloon, hatchback, taxi, cab, pickup, minivan
  wet: soaked, drenched, sodden, soaking, rainy, slick, glistening
  damaged: cracked, uneven, damaged, rough, crumbling, rutted, pitted
  unpaved: dirt, gravel, muddy, sandy, unmade, unsealed, unsurfaced

# What follows one of these is imagined, not seen.
hedges: >
  possible, potential, hypothetical, anticipate|anticipating|anticipated|expect|expecting, no longer,
  watch|watching|look|looking|lookout|check|checking|scan|scanning|monitor|monitoring|alert|vigilant for,
  watch|watching|look|looking|eye out for, prepare|prepared|ready for,
  beware|mindful|wary|cautious|careful of, is aware of,
  risk|chance|possibility|likelihood|threat|danger|case|event of, in case, if|whether|unless,
  if|whether|unless|case there|it is, may|might|could encounter|contain|include, there may|might|could is,
  rather than, instead of, unlike, resemble|resembles|resembling, not in|on|at|inside|near|under|during,
  not driving|traveling|travelling|taken|located|covered in|on|at|through|with|during,
  protect|protects|protecting|protection|shelter from,
  mural|logo|symbol|icon|statue|sculpture|drawing|painting of,
  designated|reserved|designed|intended|meant|suitable|dedicated|safe|safety|space|room|available|marked for,
  crosswalk|crossing|sidewalk|walkway|path|pathway|lane|signal|sign|shade|shelter|access|passage for,
  visibility|guidance|illumination|lighting|green|red|light|area for

# A search takes these for one word.
same_words: >
  bicycle|bike, sidewalk|footpath|footway, curb|kerb, gray|grey, center|centre, color|colour, tire|tyre,
  taxi|cab|taxicab, windshield|windscreen, streetlight|streetlamp|lamppost, car|automobile|sedan|hatchback,
  guardrail|guiderail, trash|garbage|rubbish, headlight|headlamp, stroller|pram|pushchair, shop|store,
  harbor|harbour, plow|plough, snowplow|snowplough, maneuver|manoeuvre, neighborhood|neighbourhood,
  asphalt|tarmac|blacktop, roadway|carriageway, hood|bonnet

light:
  day:
    synonyms: daytime, daylight, day time
    phrases: midday, noon, afternoon, morning, sunny, sunlight, sunlit, sunshine, blue sky, sky is * blue
    except: time|hour|part of day, day or night, day and night, early morning, daytime running
  night:
    synonyms: nighttime, night time, after dark
    phrases: >
      nightfall, midnight, nocturnal, nightly, nightscape, moonlight, moonlit, darkness, pitch black|dark,
      in dark, dark sky|$road|scene|environment|surroundings|condition|outside|evening|intersection|night,
      dark urban|city|rural|country|suburban|residential, late evening, unlit $road,
      dark * empty|deserted|quiet|unlit|winding|rainy|foggy|snowy $road,
      sky|scene|surroundings|environment|it|lighting|street|image is dark|black, dimly|poorly lit $road,
      illuminated|lit by * streetlight|streetlamp|headlight|headlamp,
      illuminated|lit by * street light|lamp|lighting,
      streetlights|streetlamps|headlights illuminate|illuminating|casting|cast|glowing,
      street lights|lamps illuminate|illuminating|casting|cast|glowing, high|main beams
    except: >
      night club|market|owl|vision, day or|and night, dark street light|lamp, dark road surface,
      darkness of tunnel,
      dark gray|grey|cloud|cloudy|blue|brown|green|red|color|colored|clothing|clothes|jacket|shirt|tunnel|suit,
      in dark coat|dress|uniform|top|attire|pants|sedan|suv|car|vehicle,
      dark and|with cloudy|overcast|stormy|gray|grey|gloomy|clouds
  twilight:
    synonyms: dawn or dusk
    phrases: >
      dusk, dawn, sunset, sunrise, sundown, daybreak, golden|blue hour, setting|rising sun,
      sun is setting|rising, sun has set|risen, sun has just|already set|risen, sun is going|coming down|up, sun goes|comes down|up, sun sets|rises,
      light|daylight is fading|failing, fading|failing daylight, first light
  glare:
    phrases: lens|sun flare, blinding, dazzling, dazzle, low sun, backlit, overexposed, sun is low, glaring
weather:
  clear_sky:
    synonyms: sunny, clear weather, clear sky
    phrases: >
      sunshine, cloudless, sunlit, bright sun|sunlight, blue sky, sky is * blue, sky|weather|day is clear,
      clear day|daytime|night|blue|bright, fair weather
  overcast:
    synonyms: cloudy
    phrases: >
      gray|grey sky, sky is gray|grey, cloud cover, gray|grey|dark|heavy|thick|storm clouds, gloomy,
      leaden|dull sky, sky is leaden|dull
    except: partly|partially|slightly cloudy
  rain:
    synonyms: rainy, raining, rainfall, wet weather
    phrases: >
      downpour, drizzle, drizzling, drizzly, raindrop, rainstorm, rained, rainwater, showers, thunderstorm,
      monsoon, cloudburst, water droplet|drop, droplets|drops on * windshield|windscreen|lens|camera|glass,
      wipers, pouring, torrential, heavy|light|passing|brief|recent|after|during shower, it is spitting|pour,
      chucking|bucketing|pelting|tipping down, chucking|tipping it down
    except: >
      pouring concrete|cement|asphalt, impending|upcoming|approaching|imminent|incoming|forecast ~,
      about|going to rain, cloudy|overcast|gloomy|gray|grey or ~, rain tree|gutter|shelter|cloud|jacket|cover
  snow:
    synonyms: snowy, snowing, snowfall
    phrases: >
      snowflake, snowstorm, blizzard, snowbank, snowdrift, snowed, snowpack, slush, slushy, sleet, flurry,
      whiteout, wintry, snowcovered, snowplow, snowplough
    except: snow white, recent rain or snow|snowfall, flurry of activity
  fog:
    synonyms: foggy, mist, misty
    phrases: smog, smoggy, fogbank, thick|dense|heavy haze, murk
    except: fog light|lamp, cloudy|overcast or ~, misty vapor
  storm:
    synonyms: stormy
    phrases: >
      thunderstorm, rainstorm, snowstorm, sandstorm, duststorm, blizzard, lightning, hail, hailstorm,
      hurricane, typhoon, tornado, strong|high wind
    except: impending|approaching ~, storm drain|sewer|grate|cloud|water, hail taxi|cab
surface:
  wet_road:
    synonyms: wet
    phrases: >
      puddle, damp, rain slicked|slick|soaked, standing water, $wet $road|$surface, $road|$surface is $wet,
      $road|$surface glistens|glistening, road|tire|tyre spray, spray * tires|tyres|wheels, aquaplaning,
      hydroplaning
    except: wet paint|cement|concrete|market|floor, sun soaked|drenched
  ice:
    synonyms: icy
    phrases: frost, frosty, frozen, iced, freezing rain, gritter, gritted, gritting
    except: ice cream|rink|hockey|skating, frozen food|yogurt
  flood:
    synonyms: flooded, flooding
    phrases: >
      floodwater, submerged, waterlogged, inundated, deep water, under water, under * of water,
      water covers|covering $road|lane, awash
    except: flood light|lighting, flooded|awash with|by|in light|sunlight
  unpaved:
    phrases: $unpaved|mud $road|track|lane|surface, $road|track|surface is $unpaved, farm|forest track
  damaged_road:
    phrases: >
      pothole, sinkhole, bumpy, $damaged|broken $road|$surface, $road|$surface is $damaged, $road|$surface is badly|heavily|severely $damaged, cracks, potholed,
      chuckhole, ruts
  cobblestone:
    synonyms: cobbled, cobble
    phrases: brick road|street, brick paved road|street, setts
  speed_bump:
    synonyms: speed hump|table|cushion, road hump
    phrases: hump, bump, sleeping policeman
road:
  highway:
    synonyms: freeway, motorway, expressway, interstate
    phrases: autobahn, turnpike, tollway, beltway, autoroute, thruway, throughway
    except: >
      ~ overpass|sign|shield|like, under|beneath|underneath|below|indicating ~, sign for|to ~, elevated ~
  ramp:
    synonyms: on|off|exit|entrance|entry ramp, onramp, offramp, slip road
    phrases: interchange, highway|freeway|motorway exit
    except: curb|wheelchair|loading|pedestrian|accessibility ramp
  multi_lane:
    synonyms: multilane
    phrases: multiple|several|three|four|five|six|3|4|5|6 lane, dual carriageway
  narrow_road:
    phrases: >
      narrow * $road|lane, $road is narrow, alley, alleyway, single lane|track road|street,
      single track lane, $road|lane is barely wide enough
  one_way:
    synonyms: oneway
  curve:
    synonyms: bend, curved road, curving
    phrases: >
      winding, curvy, hairpin, switchback, $road is curved, curved $road|lane|driveway|path, twisty,
      twisting, $road|lane twists|winds
    except: ~ arrow|roof|facade|building|design|architecture|glass
  slope:
    synonyms: incline
    phrases: >
      uphill, downhill, steep, hilly, sloping|sloped road|street, up|down hill, crest,
      climbs|climbing|descends|descending * hill
    except: grassy|grass|green|vegetated ~, steep roof|embankment
  tunnel:
    except: tunnel like|effect|vision, tunnel of trees|foliage|greenery, tree|green|natural|leafy tunnel
  bridge:
    synonyms: viaduct
    phrases: drawbridge, causeway
    except: pedestrian|foot|sky|overhead|under|beneath|underneath bridge, under|beneath railway|rail bridge
  overpass:
    synonyms: flyover
    phrases: >
      underpass, footbridge, skybridge, skywalk,
      pedestrian|foot|sky|overhead|under|beneath|underneath bridge,
      elevated highway|freeway|expressway|walkway|road|roadway, under|beneath railway|rail bridge
  parking_lot:
    synonyms: car park, carpark
    phrases: parking garage|structure|deck, parkade, park and ride, lot of * mall|supermarket
  toll:
    synonyms: tollbooth, tollgate, toll booth|plaza|gate
    except: toll road|free
  bike_lane:
    synonyms: bicycle|cycle|cycling|bike lane|path|track, cycleway, bikeway
  bus_stop:
    synonyms: bus shelter|station|bay
junction:
  intersection:
    synonyms: junction, crossroad, cross road
    phrases: cross street, intersecting road|street, four|three|all|4|3 way stop
    except: junction box
  roundabout:
    synonyms: traffic circle, rotary
    phrases: gyratory
  traffic_light:
    synonyms: traffic signal, stoplight, stop light, signal light
    phrases: >
      signalised, signalized, red|green|yellow|amber light|signal, temporary lights|signals,
      lights|signals change|changes|changed|turn|turns|turned|is * red|amber|green,
      lights|signals ahead turn|turns|change|changes|is red|amber|green
    except: non|flashing|rear|tail|brake ~, yellow light bar, and red|blue lights
  red_light:
    phrases: >
      red signal|stoplight, red traffic|stop light|signal, light|signal|stoplight * is * red,
      light|lights|signal|signals showing|displaying|shows|displays|show|display|turns|turned red,
      lights|signals change|changes|changed|turn * red
    except: rear|tail|brake lights
  stop_sign:
    phrases: four|three|all|4|3 way stop
    except: bus stop
  crosswalk:
    synonyms: pedestrian|zebra|pelican|puffin|toucan crossing, cross walk
    except: pedestrian crossing $road|from, pedestrian crossing in front, crossing|crosswalk sign
  railway_crossing:
    synonyms: railroad|rail|level|train|grade crossing
    phrases: crossing|crosses|cross|across * railway|railroad|rail|train|tram track
surroundings:
  urban:
    synonyms: city
    phrases: >
      downtown, cityscape, metropolitan, skyscraper, high rise, highrise, town center|centre, high street,
      town, inner city
    except: high street light|lamp|lighting, town house|home|car
  residential:
    synonyms: suburban, suburb
    phrases: >
      neighborhood, neighbourhood, houses, homes, housing, townhouse, subdivision, bungalow, cul de sac,
      apartment block|complex, block of flats, council estate
  commercial:
    phrases: >
      storefront, shopfront, shop, store, shopping, mall, restaurant, retail, business district, high street,
      supermarket, diner, pub, cafe, gas|petrol|filling station
    except: commercial vehicle|truck|van, high street light|lamp|lighting
  industrial:
    phrases: warehouse, factory, loading dock|bay, shipping container, shipyard, trading estate, refinery
  rural:
    synonyms: countryside, country road|lane
    phrases: >
      farmland, farm, village, pasture, cornfield, open fields, desert, prairie, moor, moorland, barn,
      hedgerow, ranch, farmhouse, paddock, vineyard, field of sheep|cattle|cows|corn|wheat|crops
  vegetation:
    synonyms: greenery
    phrases: >
      tree, forest, forested, wooded, woods, woodland, foliage, bushes, shrub, hedge, nature, hedgerow,
      shrubbery
  mountain:
    synonyms: mountainous
    phrases: alpine, canyon, cliff, mountainside
    except: mountain bike
  waterfront:
    phrases: >
      river, lake, harbor, harbour, ocean, sea, coast, coastal, beach, canal, marina, body of water,
      seafront, seaside, quay, quayside, riverside, lakeside, shoreline
  school_zone:
    phrases: school, lollipop lady|man|woman, crossing guard
    except: school bus, driving school
traffic:
  heavy_traffic:
    synonyms: dense|congested traffic, congestion, congested, traffic jam
    phrases: >
      gridlock, gridlocked, bumper to bumper, stop and go, rush hour, tailback, queue, queued, queuing,
      queueing, traffic is heavy|dense|busy|slow, slow|busy traffic, slow moving traffic,
      busy * $road|intersection|junction, nose to tail, stop start, traffic|cars is backed|backing up,
      traffic crawls|crawling, traffic is crawling, tailed back, slowed|slows|slowing to crawl
    except: queue of people|pedestrians
  light_traffic:
    synonyms: sparse|minimal|low|little traffic
    phrases: >
      traffic is light|sparse|minimal|low, no traffic, empty|deserted|quiet * $road,
      $road is empty|deserted|quiet, hardly|barely|scarcely cars|vehicles|traffic
    except: traffic light|signal|sign|control|cone|lane
  oncoming_traffic:
    synonyms: oncoming
    phrases: opposing traffic, traveling|travelling|driving|moving|approaching|coming in|from opposite
    except: oncoming lane
  parked_vehicle:
    synonyms: parked, parked car
    phrases: cars|vehicles left along|at|by curb|kerb|roadside
    except: parked bicycle|bike
  lead_vehicle:
    synonyms: leading vehicle|car, lead car
    phrases: >
      following|follow|follows|behind * $vehicle, $vehicle * ahead, trails|trailing|tailgating * $vehicle
road_users:
  pedestrian:
    synonyms: ped, people, person
    phrases: >
      man, woman, child, kid, walker, jogger, runner, jaywalker, passerby, passersby, worker, crowd,
      individuals, individual walking|standing|stands|is|wearing|in|on, someone, on foot, boy, girl, toddler,
      lady, shopper, police|traffic officer, policeman, crossing guard, flagger, skateboarder,
      heavy|high|moderate|significant|busy|dense pedestrian|foot traffic|activity,
      pedestrian crossing $road|from, pedestrian crossing in front, pedestrian crossing * crosswalk,
      pensioner, workman, workmen, teenager, schoolchild, schoolchildren, rambler, hiker,
      stroll|strolls|strolling along|down|past
    except:
      - &pictured >
        ~ sign|signage|symbol|icon|marking|logo|pictogram|lane|path|pathway|zone|area|only|statue|mural,
        ~ crossing|warning sign|warning|symbol, ~ may|might|could, warn|warns|warning|caution of|about|for ~,
        reads|reading|says|labeled|labelled|words|word|text|toy|stuffed|teddy ~
      - >
        pedestrian crossing|crosswalk|walkway|sidewalk|bridge|overpass|underpass|island|refuge|light|signal,
        pedestrian friendly|safety|access|use|barrier|railing|fence|plaza|street|infrastructure|footpath|walk,
        pedestrian tunnel|shelter|gate|entrance|overhead|guardrail|footbridge|button|traffic|activity|movement,
        pedestrian or|and * lane|path|traffic|activity|bridge, ped xing, first|third person, man made,
        sleeping policeman,
        ~ riding|rides|cycling|biking|driving, ~ is riding|cycling|biking|driving,
        ~ on * bicycle|bike|motorcycle|motorbike|scooter
  pedestrian_crossing_road:
    synonyms: >
      jaywalker, jaywalking, crossing pedestrian|ped, pedestrians|peds|people|person crossing,
      pedestrian crossing street, pedestrians|peds|people|person crossing $road
    phrases: >
      pedestrians|peds|people|person cross|crosses, man|woman|child|children crossing|cross|crosses,
      pedestrian|ped|person|man|woman|child is crossing, pedestrian|ped crosses,
      pedestrian crossing road|crosswalk|from, ped crossing, pedestrian crossing in front,
      walking|walks|running|runs across
  child:
    synonyms: kid
    phrases: >
      toddler, schoolchild, schoolchildren, boy, girl, stroller, pram, pushchair, schoolboy, schoolgirl,
      schoolkid, youngster
    except: *pictured
  wheelchair:
    phrases: mobility scooter
    except: [*pictured, wheelchair ramp|access|accessible]
  cyclist:
    synonyms: bicyclist, cycling, biking, bike|bicycle rider
    phrases: bicycle, bike, biker, tricycle, ebike, pedaling, pedalling, pushbike
    except:
      - *pictured
      - >
        ~ rack|parking|stand|station|shop|share|sharing|track|trail|box|storage|rental|dock|friendly|route,
        parked|motor|dirt|rental|stationary bike|bicycle, bicycle|bike is parked|locked|leaning,
        bicycle|bicycles|bike|bikes parked|locked|leaning|lying
  motorcycle:
    synonyms: motorbike, motorcyclist, motor bike|cycle
    phrases: moped, scooter, two wheeler
    except: [*pictured, mobility scooter, ~ parking]
  truck:
    synonyms: lorry
    phrases: >
      semi, tractor trailer, tanker, pickup, big rig, 18|eighteen wheeler, hgv, cement|concrete mixer,
      truck stops at|to|for|in|ahead|on, artic, dustcart, juggernaut
    except:
      - *pictured
      - >
        truck stop, pickup point, semi detached|urban|rural|industrial|circular|transparent|enclosed|covered|open
  bus:
    phrases: minibus, coach, double decker, trolleybus, schoolbus, bus stops at|to|for|ahead
    except: [*pictured, bus stop|shelter|station|bay|terminal|depot|interchange]
  train:
    phrases: tram, streetcar, locomotive, light rail, railcar
    except: [*pictured, ~ track|station|crossing|line|stop|platform|bridge, to train]
manoeuvre:
  left_turn:
    synonyms: turn|turns|turning|turned left
    phrases: take|takes|taking|hang|hangs|hanging|make|makes|making left at|onto|into
    except: &road_marking >
      turn lane|arrow|only|sign|signal|marking|pocket, or left|right turn, or turn left|right,
      turn left|right or,
      arrow|arrows|sign|signs|marking|markings * indicating|indicates|indicate|for|to|showing * turn,
      road|street|lane turns, must|can|may|only turn, indicating|for|no|and|or left|right turn,
      turn option|movement
  right_turn:
    synonyms: turn|turns|turning|turned right
    phrases: take|takes|taking|hang|hangs|hanging|make|makes|making right at|onto|into
    except: *road_marking
  u_turn:
    synonyms: uturn
    phrases: three|3 point turn, $vehicle turns|turning around|round
    except: u turn lane|arrow|sign
  lane_change:
    synonyms: change|changes|changing|changed|switch|switches|switching lane
    phrases: >
      moves|moved|pulls|pulled|drifts|drifted into * lane, moves|moved|pulls|pulled over|out into * lane
  merge:
    synonyms: merging
    phrases: merged
    except: merge sign|arrow
  overtaking:
    synonyms: overtake
    phrases: overtook, overtaken, pull|pulls|pulling out * pass|passes
  cut_in:
    synonyms: cuts|cutting in
    phrases: >
      cuts|cutting off, cut|cuts|cutting * in front, swerves|swerving|swerved into,
      cut|cuts|cutting us|me off|up
  stopped:
    synonyms: standstill
    phrases: >
      halts, come|comes|coming|came to * stop|halt, wait|waits|waiting|stop|stops|stopping at,
      ego is stationary, it is stationary, ego vehicle|car is stationary|waiting, idles, idling,
      held at * light|signal
    except: bus stop, people|pedestrians|peds|person|pedestrian waiting
  braking:
    synonyms: brakes
    phrases: brake light, decelerates, decelerating, slows, slowing, emergency|sudden|hard stop|brake
  accelerating:
    synonyms: accelerates
    phrases: speeds|speeding up, starts|pulls|pulling|moves off|away
  reversing:
    synonyms: reverses
    phrases: in reverse, backing|backs up|out|into
works:
  construction:
    synonyms: roadwork, road work, work zone, workzone, construction zone|site|work|area
    phrases: >
      worksite, work site|crew, road crew|worker|repair|maintenance, resurfacing, repaving, excavator,
      bulldozer, backhoe, digger, steamroller, road roller, flagger, flagman, men at work,
      maintenance|repair work|crew, scaffolding, under repair, ongoing work,
      $road is repaired|resurfaced|repaved, workers|workmen|crew * repairing|paving|digging|patching,
      contraflow, digging up $road, $road is dug up, paving crew, jcb
    except: brick|concrete|modern|steel|glass construction
  traffic_cone:
    synonyms: cone
    phrases: pylon, traffic|orange|construction barrel|drum, delineator
    except: ice cream cone, pine cone, electricity|power|bridge pylon, cone of light
  barrier:
    synonyms: barricade
  road_closure:
    synonyms: lane closure, closed road|lane
    phrases: >
      $road|lane closed, $road|lane is closed|blocked, detour, diversion, roadblock, blocked lane|$road,
      $road|lane is coned|cordoned|sealed off, $road|lane has is coned|cordoned|sealed off
rare_events:
  animal:
    synonyms: wildlife
    phrases: >
      dog, puppy, cat, deer, stag, fawn, elk, moose, cow, cattle, livestock, horse, pony, donkey, sheep, goat,
      pig, boar, bear, fox, coyote, wolf, raccoon, squirrel, rabbit, hare, kangaroo, camel, monkey, elephant,
      bison, buffalo, antelope, reindeer, badger, skunk, possum, hedgehog, turtle, snake, alligator, bird,
      goose, duck, turkey, chicken, pigeon, seagull, crow, swan, herd, roadkill, kitten, calf, lamb, bull, ox,
      mule, llama, antlers, caribou, wallaby, armadillo, opossum, otter, beaver, rooster, hen, peacock, flock,
      hog
    except:
      - *pictured
      - >
        ~ eye|park|hospital|clinic|shop|restaurant|statue|mural|excavator, hot dog, fried chicken, crow flies,
        bear|bears left|right|logo|text|name|words|sign|number, bear in mind,
        bears * logo|text|name|words|inscription|number|markings, road|street|highway snakes|bears, red bull,
        snakes through|along|up|down|around
  emergency_vehicle:
    synonyms: emergency services|responder, first responder
    phrases: >
      ambulance, police, fire truck|engine|brigade|apparatus, firetruck, firefighter, paramedic,
      patrol|squad|cop car, sheriff, state trooper, highway patrol, siren,
      emergency|rescue|enforcement vehicle|car|van|truck, emergency response vehicle, policeman,
      emergency lights, flashing blue, fire crew|tender, cop, ems, emt, rescue crew|team, medic
    except:
      - *pictured
      - >
        police station|office|department|headquarters|building|post|box|tape, ~ bay|entrance|access|keep,
        sleeping policeman
  accident:
    synonyms: crash, collision
    phrases: >
      crashed, collided, collides, colliding, wreck, wrecked, wreckage, overturned, pileup, pile up,
      rear ended, jackknifed, fender bender, rollover, flipped|smashed|crumpled $vehicle,
      $vehicle has hit|struck, shunt, prang, t boned, run|ran|runs|drove|driven into each
    except: >
      crash barrier|barrel|cushion|attenuator, collision warning|avoidance|risk,
      avoid|avoids|avoiding|prevent * ~
  broken_down_vehicle:
    synonyms: broken down, breakdown
    phrases: >
      stalled, disabled|stranded|stricken $vehicle, flat tire|tyre, is towed, broke down,
      bonnet|hood up|raised, bonnet|hood is up|raised,
      tow|recovery truck|lorry * hooking|loading|towing|winching
    except: breakdown of|lane, breakdown is
  debris:
    phrases: >
      fallen tree|branch|rock|cargo|load|object|ladder|pole, rockfall, landslide, mudslide,
      spilled|lost cargo|load,
      object|obstacle|tire|tyre|box|mattress|ladder|rock|boulder|branch|log in|on|across|blocking $road|lane,
      lying|lies|scattered|strewn in|on|across * $road|lane, tree has fallen, rubble
    except: yellow box, shadows|leaves|light scattered|lying
  fire:
    phrases: flames, burning, wildfire, blaze, ablaze, smoke
    except: >
      fire hydrant|truck|engine|station|escape|lane|department|brigade|apparatus|alarm|exit|extinguisher|hose,
      fire access|museum|crew|tender|rescue, smoke stack|shop
  wrong_way:
    phrases: wrong direction|side, against traffic
    except: wrong way sign
